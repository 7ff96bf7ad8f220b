export class BoundedMap<Value> extends Map<string, Value> {
  constructor(private readonly most: number) {
    super();
  }

  override set(key: string, value: Value): this {
    this.delete(key);
    if (this.size >= this.most) this.delete(this.keys().next().value as string);
    return super.set(key, value);
  }
}
