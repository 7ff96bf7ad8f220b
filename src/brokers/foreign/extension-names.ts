/** Attribute names that CloudEvents or evt reserves, which a sender's properties must not overwrite. */
const RESERVED = /^(?:specversion|id|source|type|time|data|datacontenttype|dataschema|stream|target|priority|)$/;

/** Converts a property name to a legal attribute name: `tenantId` to `tenantid`, and reserved `type` to `metatype`. */
export function extensionName(property: string): string {
  const name = property.toLowerCase().replace(/[^a-z0-9]/g, '');
  return RESERVED.test(name) ? `meta${name}` : name;
}
