/** Lets one caller at a time go ahead, in the order that they came. */
export class Turns {
  private last = Promise.resolve();

  /** Resolves to the function that ends the turn. */
  take(): Promise<() => void> {
    const before = this.last;
    return new Promise((grant) => {
      this.last = new Promise((end) => before.then(() => grant(end)));
    });
  }

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    const end = await this.take();
    return work().finally(end);
  }
}
