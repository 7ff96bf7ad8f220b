interface Branch<Value> {
  next: Map<string, Branch<Value>>;
  value?: Value;
}

/** Maps subject filters to values, and finds the filters that match a subject without testing every filter. */
export class FilterTree<Value> {
  private readonly root: Branch<Value> = { next: new Map() };

  at(filter: string, make: () => Value): Value {
    let branch = this.root;
    for (const token of filter.split('.')) {
      const next = branch.next.get(token) ?? { next: new Map() };
      branch.next.set(token, next);
      branch = next;
    }
    branch.value ??= make();
    return branch.value;
  }

  matching(subject: string): Value[] {
    const tokens = subject.split('.');
    const values: Value[] = [];
    const descend = (branch: Branch<Value> | undefined, depth: number): void => {
      if (!branch) return;
      const token = tokens[depth];
      const value = (token === undefined ? branch : branch.next.get('>'))?.value;
      if (value !== undefined) values.push(value);
      if (token === undefined) return;
      if (token !== '*' && token !== '>') descend(branch.next.get(token), depth + 1);
      descend(branch.next.get('*'), depth + 1);
    };
    descend(this.root, 0);
    return values;
  }
}
