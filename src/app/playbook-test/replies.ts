/** Replies in order of preference. One with `times` is used no more often than that. */
export class Replies<Reply extends { readonly times?: number | undefined }> {
  readonly #uses = new Map<Reply, number>();

  constructor(private readonly replies: readonly Reply[]) {}

  take(fits: (reply: Reply) => boolean): Reply | undefined {
    const reply = this.replies.find((each) => (this.#uses.get(each) ?? 0) < (each.times ?? Infinity) && fits(each));
    if (reply) this.#uses.set(reply, (this.#uses.get(reply) ?? 0) + 1);
    return reply;
  }
}
