import { fileProblem, invalid } from '../errors.js';
import { readSmallFile } from '../small-file.js';

export function readSchemaFile(path: string): Buffer {
  try {
    return readSmallFile(path);
  } catch (error) {
    throw invalid(`Cannot read the schema ${path}: ${fileProblem(error)}`);
  }
}
