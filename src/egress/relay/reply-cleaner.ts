import { Transform } from "node:stream";

type Form = readonly [sent: string, shown: string];

const NOTHING: Buffer = Buffer.alloc(0);

/** Takes values that were sent out of a reply. Text here is bytes, read as Latin-1. */
export class ReplyCleaner {
  /** Longest first, since one form may hold another. */
  readonly #forms: readonly { readonly sent: Buffer; readonly shown: Buffer }[];

  constructor(forms: readonly Form[]) {
    this.#forms = forms
      .filter(([sent]) => sent !== "")
      .map(([sent, shown]) => ({ sent: Buffer.from(sent, "latin1"), shown: Buffer.from(shown, "latin1") }))
      .sort((a, b) => b.sent.length - a.sent.length);
  }

  get isEmpty(): boolean {
    return this.#forms.length === 0;
  }

  /** A cleaner that changes no length, for a body whose length has been announced already. */
  keepingLength(): ReplyCleaner {
    return new ReplyCleaner(this.#forms.map(({ sent }) => [sent.toString("latin1"), "*".repeat(sent.length)]));
  }

  clean(text: string): string {
    return this.#scan(Buffer.from(text, "latin1"), true).shown.toString("latin1");
  }

  /** Holds back only bytes that may be the start of a value, so that a stream of events is not delayed. */
  stream(): Transform {
    let held = NOTHING;
    const release = (chunk: Buffer, isLast: boolean): Buffer => {
      const { shown, undecided } = this.#scan(held.length === 0 ? chunk : Buffer.concat([held, chunk]), isLast);
      held = undecided;
      return shown;
    };
    return new Transform({
      highWaterMark: 2 ** 20,
      transform: (chunk: Buffer, _, done) => done(null, release(chunk, false)),
      flush: (done) => done(null, release(NOTHING, true)),
    });
  }

  /** One pass from the left, so that a short value is never found inside a placeholder that was just put in. */
  #scan(bytes: Buffer, isLast: boolean): { shown: Buffer; undecided: Buffer } {
    const cursors = this.#forms.map((form) => ({ ...form, at: bytes.indexOf(form.sent) }));
    const parts: Buffer[] = [];
    let from = 0;
    let until = isLast ? bytes.length : this.#startOfPartial(bytes, 0);
    for (;;) {
      let first: (typeof cursors)[number] | undefined;
      for (const cursor of cursors) {
        if (cursor.at !== -1 && cursor.at < from) cursor.at = bytes.indexOf(cursor.sent, from);
        if (cursor.at !== -1 && cursor.at < (first?.at ?? until)) first = cursor;
      }
      if (!first) break;
      parts.push(bytes.subarray(from, first.at), first.shown);
      from = first.at + first.sent.length;
      if (from > until) until = this.#startOfPartial(bytes, from);
    }
    const rest = bytes.subarray(from, until);
    return { shown: parts.length === 0 ? rest : Buffer.concat([...parts, rest]), undecided: bytes.subarray(until) };
  }

  /** The first offset from which the remaining bytes are only the beginning of a form. */
  #startOfPartial(bytes: Buffer, from: number): number {
    const starts = this.#forms.map(({ sent }) => {
      let at = Math.max(from, bytes.length - sent.length + 1);
      while (at < bytes.length && (bytes[at] !== sent[0] || bytes.compare(sent, 0, bytes.length - at, at) !== 0)) at++;
      return at;
    });
    return Math.min(bytes.length, ...starts);
  }
}
