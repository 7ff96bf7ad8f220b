import type { Desk } from '../desk.js';
import { DETAIL, EVENTS } from '../frame/layout.js';
import type { Session } from '../live/session.js';
import type { View } from '../view.js';
import { EventsPane } from './events.js';
import { groupsPane } from './groups.js';
import { Page } from './page.js';
import { subscriptionsPane } from './subscriptions.js';

/** The four panes of the first screen. */
export class Board {
  readonly panes;
  focus = EVENTS;
  /** The list whose chosen row the Detail pane shows. */
  private source = EVENTS;
  private readonly mostRows: [number, number] = [0, 0];

  constructor(
    desk: Desk,
    readonly session: Session,
  ) {
    const detail: Page = new Page(desk, () => (this.panes[this.source] as View).sheet?.());
    const detailPane: View = {
      draw: (size) => ({ ...detail.draw(size), title: 'Detail' }),
      actions: () => {
        const sheet = detail.sheet();
        return {
          ...detail.actions(),
          open: sheet && (() => desk.open(new Page(desk, () => sheet))),
          back: () => this.choose(this.source),
        };
      },
    };
    this.panes = [
      subscriptionsPane(desk, session),
      groupsPane(desk, session),
      new EventsPane(desk, session),
      detailPane,
    ] as const;
  }

  get focused(): View {
    return this.panes[this.focus] as View;
  }

  choose(pane: number): void {
    this.focus = pane;
    if (pane !== DETAIL) this.source = pane;
    // An event cannot be read while newer ones keep taking its place.
    else if (this.source === EVENTS) this.panes[EVENTS].scroller.hold();
  }

  /** They never fall, so that the panes do not jump about as groups come and go. */
  rowCounts(): [number, number] {
    const { mostRows, panes } = this;
    for (const pane of [0, 1] as const) mostRows[pane] = Math.max(mostRows[pane], panes[pane].items.length);
    return mostRows;
  }
}
