import { Transform } from "node:stream";

/** Takes values that were sent out of a reply. All text here is bytes, read as Latin-1. */
export class ReplyCleaner {
  /** Longest first, since one form may hold another. */
  readonly #forms: readonly (readonly [sent: string, shown: string])[];

  constructor(forms: Iterable<readonly [sent: string, shown: string]>) {
    this.#forms = [...forms].filter(([sent]) => sent !== "").sort(([a], [b]) => b.length - a.length);
  }

  get isEmpty(): boolean {
    return this.#forms.length === 0;
  }

  /** A cleaner that changes no length, for a body whose length has been announced already. */
  keepingLength(): ReplyCleaner {
    return new ReplyCleaner(this.#forms.map(([sent]) => [sent, "*".repeat(sent.length)]));
  }

  clean(text: string): string {
    return this.#scan(text, true).shown;
  }

  /** Holds back only bytes that may be the start of a value, so that a stream of events is not delayed. */
  stream(): Transform {
    let held = "";
    const release = (text: string, isLast: boolean): Buffer => {
      const { shown, undecided } = this.#scan(held + text, isLast);
      held = undecided;
      return Buffer.from(shown, "latin1");
    };
    return new Transform({
      transform: (chunk: Buffer, _, done) => done(null, release(chunk.toString("latin1"), false)),
      flush: (done) => done(null, release("", true)),
    });
  }

  /** One pass from the left, so that a short value is never found inside a placeholder that was just put in. */
  #scan(text: string, isLast: boolean): { shown: string; undecided: string } {
    const cursors = this.#forms.map(([sent, shown]) => ({ sent, shown, at: text.indexOf(sent) }));
    let shown = "";
    let from = 0;
    let until = isLast ? text.length : this.#startOfPartial(text, 0);
    for (;;) {
      let first: (typeof cursors)[number] | undefined;
      for (const cursor of cursors) {
        if (cursor.at !== -1 && cursor.at < from) cursor.at = text.indexOf(cursor.sent, from);
        if (cursor.at !== -1 && cursor.at < (first?.at ?? until)) first = cursor;
      }
      if (!first) return { shown: shown + text.slice(from, until), undecided: text.slice(until) };
      shown += text.slice(from, first.at) + first.shown;
      from = first.at + first.sent.length;
      if (from > until) until = this.#startOfPartial(text, from);
    }
  }

  /** The first offset from which the rest of the text is only the beginning of a form. */
  #startOfPartial(text: string, from: number): number {
    const longest = this.#forms[0]?.[0].length ?? 0;
    for (let at = Math.max(from, text.length - longest + 1); at < text.length; at++) {
      const rest = text.slice(at);
      if (this.#forms.some(([sent]) => sent.length > rest.length && sent.startsWith(rest))) return at;
    }
    return text.length;
  }
}
