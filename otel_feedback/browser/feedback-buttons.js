// <feedback-buttons token="…">: thumbs, reasons, a comment and undo for the one vote that the token allows.
// One file with no imports, so that it can be copied, bundled, or loaded as a script or a module.
(() => {
  "use strict";
  if (typeof customElements === "undefined" || customElements.get("feedback-buttons")) return;

  const script = document.currentScript ?? document.querySelector('script[src*="feedback-buttons.js"]');
  const TIMEOUT_MS = 10_000;
  const LONGEST_WAIT_MS = 8000;
  const FRESH_MS = 10_000;
  const NO_VOTE = { value: null, comment: null, reasons: [], votedAt: 0 };

  /** For what a page may be denied, as in a sandboxed frame. The buttons then do without. */
  function ifAllowed(action, otherwise = null) {
    try {
      return action();
    } catch {
      return otherwise;
    }
  }

  /** JSON in one of the browser's stores. Writing null removes an item. */
  const storage = (name) => ({
    keys: () => ifAllowed(() => Object.keys(window[name]), []),
    read: (key) => ifAllowed(() => JSON.parse(window[name].getItem(key))),
    write: (key, item) =>
      ifAllowed(() => {
        if (item === null) window[name].removeItem(key);
        else window[name].setItem(key, JSON.stringify(item));
        return true;
      }, false),
  });

  const unsent = storage("localStorage"); // choices that the server does not have yet
  const drafts = storage("sessionStorage"); // text that was typed in this tab and is not saved
  const otherTabs = ifAllowed(() => new BroadcastChannel("otel-feedback"));

  const backoffMs = (failures) => Math.min(LONGEST_WAIT_MS, 250 * 2 ** failures) * (0.5 + Math.random() / 2);

  function readToken(token) {
    const [header, claims] = token.split(".", 2).map((part) => {
      const bytes = Uint8Array.from(atob(part.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
      return JSON.parse(new TextDecoder().decode(bytes));
    });
    return { ...claims, kid: header.kid };
  }

  /** Sends a choice, or else reads the vote. `status` is 0 if there is no answer. */
  async function request(url, token, choice) {
    try {
      const response = await fetch(url, {
        method: choice ? "POST" : "GET",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: choice && JSON.stringify(choice, ["value", "comment", "reasons", "votedAt"]),
        credentials: "omit",
        keepalive: Boolean(choice), // finishes even if the page is closed
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const { status, headers } = response;
      const reply = (headers.get("content-type")?.includes("json") && (await response.json())) || {};
      const issue = reply.issues?.[0];
      return {
        status,
        vote: response.ok && Number.isInteger(reply.now) ? reply : null,
        error: issue?.message ?? reply.error ?? `${url} did not answer as the vote route does`,
        field: issue?.field,
        tenant: headers.get("feedback-tenant"),
        retryAfterMs: headers.get("retry-after") * 1000 || 0,
      };
    } catch {
      return { status: 0, error: `no answer from ${url}`, retryAfterMs: 0 };
    }
  }

  /**
   * One vote: as the server has it, the user's latest choice until the server has that, and their unsent text.
   * It outlives the elements that show it, which frameworks move and replace at will.
   */
  class Vote extends EventTarget {
    static #byKey = new Map();

    static {
      otherTabs?.addEventListener("message", ({ data }) => Vote.#byKey.get(data.key)?.#hear(data));
    }

    /** Tokens for the same vote share one object, so a renewed token sends what an expired one could not. */
    static for(url, token) {
      const { kid, type, sub, messageId, traceId, spanId, thread, context, reasons = [] } = readToken(token);
      const family = `otel-feedback:${JSON.stringify([url, type, sub, messageId ?? [traceId, spanId]])}\n`;
      // Message ids may repeat in other conversations, and all ids in other tenants.
      const vote = Vote.#at(family + JSON.stringify([kid, traceId ?? thread ?? context?.threadId]));
      return Object.assign(vote, { url, token, offeredReasons: reasons });
    }

    static #partsOf(key) {
      const [family, rest] = key.split("\n");
      return [family, ...JSON.parse(rest)];
    }

    static #at(key) {
      if (!Vote.#byKey.has(key)) Vote.#byKey.set(key, new Vote(key));
      return Vote.#byKey.get(key);
    }

    state = "idle";
    viewers = 0;
    caret = null; // of a comment box that has just stopped showing this vote
    #key;
    #saved = NO_VOTE;
    #choice; // holds a comment or reasons only if the user set them, so that it deletes none unseen
    #draft;
    #tenant; // as the server names it; null if it does not know the token's key
    #kept = false; // the choice would outlast a reload
    #clockOffset = null; // the server's clock minus ours
    #latest = 0;
    #answeredAt = -Infinity;
    #failures = 0; // in a row
    #refusals = 0;
    #syncing = false;
    #again = false;
    #wake = null;

    constructor(key) {
      super();
      const [waiting, typed] = [unsent.read(key), drafts.read(key)];
      this.#key = key;
      this.#choice = waiting?.choice ?? null;
      this.#kept = Boolean(waiting);
      this.#draft = typed?.draft ?? null;
      this.#tenant = waiting?.tenant ?? typed?.tenant;
    }

    get shown() {
      const choice = this.#choice;
      return { ...(!choice || choice.value === this.#saved.value ? this.#saved : NO_VOTE), ...choice };
    }

    /** What the comment box holds. */
    get text() {
      return this.#draft ?? this.shown.comment ?? "";
    }

    set text(draft) {
      this.#draft = draft;
      drafts.write(this.#key, draft === null ? null : { draft, tenant: this.#tenant ?? undefined });
      this.dispatchEvent(new CustomEvent("change"));
    }

    get typedComment() {
      return this.text.toWellFormed().trim() || null;
    }

    /** The user was typing. The element that shows this vote now, or within this task, takes the focus. */
    handOver(caret) {
      this.caret = caret;
      queueMicrotask(() => this.dispatchEvent(new CustomEvent("change")));
      setTimeout(() => (this.caret = null));
    }

    /** A pressed thumb takes the vote back only where that loses nothing: it may have been pressed in another tab. */
    press(thumb) {
      const { value, comment, reasons } = this.shown;
      if (value !== thumb) this.choose({ value: thumb });
      else if (comment || reasons.length || !["idle", "saving", "saved"].includes(this.state)) this.#syncNow();
      else this.choose({ value: null });
    }

    choose(changes) {
      const { value, comment } = this.shown;
      const choice = { value, ...changes, clickedAt: Date.now(), votedAt: null };
      if (choice.value !== value) this.#keepText(comment);
      this.#choice = choice.value === value ? { ...this.#choice, ...choice } : choice;
      this.#stamp();
      this.#tell("saving");
      this.#syncNow();
    }

    /** A comment belongs to one value. When it is left behind, it stays in the box for the user to send again. */
    #keepText(comment) {
      if (comment && this.#draft === null) this.text = comment;
    }

    /** A choice is dated once, by the server's clock, so that no retry of it can overturn a later vote. */
    #stamp() {
      const choice = this.#choice;
      if (!choice) return;
      if (choice.votedAt === null && this.#clockOffset !== null) {
        const clicked = Math.min(choice.clickedAt, Date.now()) + this.#clockOffset;
        this.#latest = choice.votedAt = Math.max(clicked, this.#latest + 1);
      }
      this.#kept = unsent.write(this.#key, { choice, tenant: this.#tenant ?? undefined });
    }

    /** For an element that starts to show this vote, which may happen at each word of a streamed answer. */
    refresh() {
      if (this.#choice || this.#refusals || performance.now() - this.#answeredAt > FRESH_MS) this.#sync();
    }

    #syncNow() {
      this.#wake?.();
      this.#sync();
    }

    /** Sends the choice, or else reads the vote, until the server has answered for good. */
    async #sync() {
      this.#again = true;
      if (this.#syncing) return;
      this.#syncing = true;
      while (this.#again) {
        this.#again = false;
        if (await this.#attempt()) this.#again = true;
      }
      this.#syncing = false;
    }

    /** Makes one request. True if another is needed. */
    async #attempt() {
      const { token } = this;
      const sent = this.#choice?.votedAt ? this.#choice : null;
      const { status, vote, error, field, tenant, retryAfterMs } = await request(this.url, token, sent);
      if (tenant) this.#joinTenant(tenant);
      else if (status === 401) this.#tenant ??= null;

      if (vote) {
        this.#failures = this.#refusals = 0;
        this.#answeredAt = performance.now();
        this.#settle(sent, vote);
        return Boolean(this.#choice);
      }
      if (sent && field === "votedAt") {
        sent.votedAt = this.#clockOffset = null; // our clock was changed: read the server's again
        this.#latest = 0;
        return true;
      }
      if (sent && (status === 400 || status === 413)) {
        this.#forget(sent);
        this.#keepText(sent.comment);
        this.#tell("failed", "feedback-error", { status, error });
        return Boolean(this.#choice);
      }
      if (this.#choice) otherTabs?.postMessage({ key: this.#key, choice: this.#choice });
      if ([0, 408, 429].includes(status) || status >= 500) {
        const isNews = ++this.#failures === 1;
        this.#tell(this.#choice ? "retrying" : "idle", isNews && "feedback-error", { status, error });
        await new Promise((resolve) => {
          this.#wake = resolve;
          setTimeout(resolve, Math.max(backoffMs(this.#failures), retryAfterMs));
        });
        return Boolean(this.#choice || this.viewers);
      }
      // The same request would fail again: the token or the endpoint is wrong.
      if (token === this.token) {
        const reloadHelps = error === "the token has expired" && this.#kept;
        const state = !this.#choice ? "idle" : reloadHelps ? "expired" : "failed";
        this.#tell(state, "feedback-error", { status, error });
      }
      // A handler may answer each error with another token that fails.
      if (++this.#refusals > 2) await new Promise((resolve) => setTimeout(resolve, backoffMs(this.#refusals - 2)));
      return false;
    }

    #settle(sent, { value, comment, reasons = [], votedAt, now }) {
      const saved = { value, comment, reasons, votedAt: votedAt ?? 0 };
      this.#clockOffset = now - Date.now();
      if (sent) {
        this.#forget(sent);
        otherTabs?.postMessage({ key: this.#key, saved });
        if (!this.#choice && sent.comment !== comment) this.#keepText(sent.comment); // a later vote came first
      }
      this.#stamp();
      // Only now, because a choice made before this reply has no claim to outrank what it shows.
      this.#show(saved);
      const stands = sent?.value === value && (sent.comment === undefined || sent.comment === comment);
      if (this.#choice) this.#tell("saving");
      else if (stands) this.#tell(value === null ? "removed" : "saved", "feedback-saved", { value, comment, reasons });
      else this.#tell("idle");
    }

    #show(saved) {
      this.#saved = saved;
      this.#latest = Math.max(this.#latest, saved.votedAt);
      if (this.#choice) {
        if (this.#choice.value !== saved.value) this.#keepText(saved.comment);
      } else if (this.#draft !== null && this.#draft.toWellFormed() === (saved.comment ?? "")) this.text = null;
    }

    /** Another tab has saved this vote, or has a choice that it cannot send. */
    #hear({ saved, choice }) {
      if (saved && saved.votedAt > this.#saved.votedAt) {
        this.#show(saved);
        this.#tell(this.#choice ? this.state : "idle");
      }
      if (choice?.clickedAt > (this.#choice?.clickedAt ?? 0)) {
        this.#keepText(this.#choice?.comment === choice.comment ? null : this.#choice?.comment);
        this.#choice = choice;
        this.#tell("saving");
        this.#sync();
      }
    }

    /**
     * Takes over what waits under another token for this vote: of a rotated or wrong key, or with no trace id.
     * Two tenants may use the same ids, and only the server can say whose a key is.
     */
    #joinTenant(tenant) {
      this.#tenant = tenant;
      const [family, kid, conversation] = Vote.#partsOf(this.#key);
      const keys = new Set([...Vote.#byKey.keys(), ...unsent.keys(), ...drafts.keys()]);
      for (const key of keys) {
        if (key === this.#key || !key.startsWith(`${family}\n`)) continue;
        const other = Vote.#at(key);
        const [, otherKid, otherConversation] = Vote.#partsOf(key);
        const sameAnswer = !conversation || !otherConversation || conversation === otherConversation;
        const sameTenant = kid === otherKid || other.#tenant === tenant || other.#tenant === null;
        if (other.viewers || !sameTenant || !sameAnswer) continue;
        this.#keepText(other.#draft);
        other.text = null;
        this.#choice ??= other.#choice;
        if (other.#choice) other.#forget(other.#choice);
      }
      if (this.#choice) this.#kept = unsent.write(this.#key, { choice: this.#choice, tenant });
    }

    #forget(sent) {
      if (this.#choice !== sent) return;
      this.#choice = null;
      const isAnotherTabs = unsent.read(this.#key)?.choice.clickedAt !== sent.clickedAt;
      if (!isAnotherTabs) unsent.write(this.#key, null);
    }

    /** Redraws the elements, which pass on `event`, if there is one, to the page. */
    #tell(state, event = null, detail = null) {
      this.state = state;
      this.dispatchEvent(new CustomEvent("change", { detail: event && { event, detail } }));
    }
  }

  const LABELS = {
    group: "Rate this answer",
    up: "Good answer",
    down: "Bad answer",
    undo: "Undo",
    reasons: "What was wrong?",
    comment: "Add a comment (optional)",
    send: "Send",
    unsent: "Comment not sent yet",
    idle: "",
    saving: "Saving…",
    saved: "Thanks for your feedback.",
    removed: "Feedback removed.",
    retrying: "Not saved yet. Trying again…",
    expired: "Not saved yet. Reload the page to send it.",
    failed: "Your feedback could not be saved.",
  };

  // A constructed sheet and no innerHTML, so that a strict Content Security Policy needs no exception.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    :host { display: block; --accent: var(--feedback-accent, #3b82f6); }
    :host([hidden]), [hidden] { display: none !important; }
    [role="group"], form { display: flex; flex-wrap: wrap; align-items: center; gap: 0.4em; }
    [part="reasons"], form { margin-top: 0.5em; }
    button, textarea, .box::after { box-sizing: border-box; min-height: 2.25em; margin: 0; font: inherit;
      color: inherit; background: none; border-radius: 0.4em;
      border: 1px solid color-mix(in srgb, currentColor 50%, transparent); }
    button { min-width: 2.5em; padding: 0 0.6em; cursor: pointer; }
    button:disabled { cursor: default; opacity: 0.5; }
    [aria-pressed="true"] { border: 3px solid var(--accent); padding: 0 calc(0.6em - 2px);
      background: color-mix(in srgb, var(--accent) 20%, transparent); }
    [part="reason"] { border-radius: 1.2em; font-size: 0.875em; }
    svg { width: 1.25em; vertical-align: middle; fill: none; stroke: currentColor; stroke-width: 1.75;
      stroke-linejoin: round; }
    [part="down"] svg { rotate: 180deg; }
    span { font-size: 0.875em; }
    form { align-items: end; }
    /* A hidden copy of the text shares the box's grid cell, and so makes it grow. */
    .box { display: grid; flex: 1; min-width: 10em; max-width: 28em; }
    .box::after { content: attr(data-text) " "; visibility: hidden; overflow: hidden; white-space: pre-wrap; }
    textarea, .box::after { grid-area: 1 / 1; min-width: 0; max-height: 16em; padding: calc(0.425em - 1px) 0.6em;
      line-height: 1.4; overflow-wrap: anywhere; }
    textarea { width: 100%; resize: none; }
    textarea::placeholder { color: inherit; opacity: 0.75; }
    [part="unsent"] { flex-basis: 100%; opacity: 0.8; }
  `);

  function element(tag, attributes, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  /** A double click or a held Enter presses it once, since a second press would take back the first. */
  function toggle(attributes, content, press) {
    const button = element("button", { type: "button", ...attributes }, content);
    button.onclick = (event) => {
      if (event.detail <= 1) press();
    };
    button.onkeydown = (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault();
    };
    return button;
  }

  /** Drawn, since not every system has an emoji font. */
  function thumbIcon() {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", "0 0 24 24");
    svg.setAttribute("aria-hidden", "true");
    path.setAttribute("d", "M3 11h4v10H3zM7 11l4-8q3 0 3 3l-.7 4H19q2.4 0 2 2.4l-1.4 6.8Q19.2 21 17.4 21H7");
    svg.append(path);
    return svg;
  }

  class FeedbackButtons extends HTMLElement {
    static observedAttributes = ["token", "endpoint", "no-comment"];

    static {
      for (const name of ["token", "endpoint"]) {
        Object.defineProperty(this.prototype, name, {
          get() {
            return this.getAttribute(name);
          },
          set(value) {
            if (value) this.setAttribute(name, value);
            else this.removeAttribute(name);
          },
        });
      }
    }

    #vote = null;
    #connected = false;
    #parts = null;
    #typing = false;

    connectedCallback() {
      // A property that was set before this script ran hides the class's own.
      for (const name of ["token", "endpoint"].filter((name) => Object.hasOwn(this, name))) {
        const value = this[name];
        delete this[name];
        this[name] = value;
      }
      this.#connected = true;
      this.#parts ??= this.#build();
      this.#bind();
    }

    disconnectedCallback() {
      this.#unbind();
      this.#connected = this.#typing = false;
    }

    attributeChangedCallback(_name, before, after) {
      if (this.#connected && before !== after) this.#bind();
    }

    #label(name) {
      return this.getAttribute(`label-${name}`) ?? LABELS[name];
    }

    #build() {
      const named = (name) => ({ part: name, "aria-label": this.#label(name), title: this.#label(name) });
      const thumb = (name, value) => toggle(named(name), thumbIcon(), () => this.#vote.press(value));
      const [up, down] = [thumb("up", 1), thumb("down", -1)];
      const undo = element("button", { type: "button", part: "undo" }, this.#label("undo"));
      undo.onclick = () => {
        (this.#vote.shown.value === 1 ? up : down).focus(); // this button is about to be hidden
        this.#vote.choose({ value: null });
      };
      const status = element("span", { role: "status", part: "status" });
      const thumbs = element("div", { role: "group", "aria-label": this.#label("group") }, up, down, undo, status);
      const reasons = element("div", { role: "group", part: "reasons", "aria-label": this.#label("reasons") });
      const commentForm = this.#buildForm();
      const root = this.attachShadow({ mode: "open" });
      root.adoptedStyleSheets = [sheet];
      root.append(thumbs, reasons, commentForm.form);
      return { up, down, undo, status, reasons, ...commentForm };
    }

    #buildForm() {
      const label = this.#label("comment");
      const attributes = { part: "comment", "aria-label": label, placeholder: label, rows: 1, maxlength: 4000 };
      const comment = element("textarea", { ...attributes, dir: "auto", enterkeyhint: "send" });
      const box = element("div", { class: "box" }, comment);
      const send = element("button", { part: "send" }, this.#label("send"));
      const unsentNote = element("span", { part: "unsent" }, this.#label("unsent"));
      const form = element("form", { part: "form" }, box, send, unsentNote);
      comment.oninput = () => (this.#vote.text = comment.value);
      comment.onkeydown = (event) => {
        // Enter also confirms a word in an input method, which Safari reports only by the key code.
        if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
        event.preventDefault();
        form.requestSubmit();
      };
      comment.onfocus = () => (this.#typing = true);
      // Taking the element off the page blurs it too, before disconnectedCallback can look.
      comment.onblur = () => queueMicrotask(() => (this.#typing = this.shadowRoot.activeElement === comment));
      form.onsubmit = (event) => {
        event.preventDefault();
        const text = this.#vote.typedComment;
        this.#vote.text = text ?? "";
        this.#vote.choose({ comment: text });
      };
      return { form, box, comment, unsentNote };
    }

    #buildReason = (reason) => {
      const label = this.getAttribute(`label-reason-${reason}`) ?? reason;
      return toggle({ part: "reason", value: reason }, label, () => {
        const picked = this.#vote.shown.reasons;
        const others = picked.filter((other) => other !== reason);
        this.#vote.choose({ reasons: picked.includes(reason) ? others : [...others, reason] });
      });
    };

    #bind() {
      this.#unbind();
      if (this.token) {
        try {
          const endpoint = (this.endpoint ?? script?.dataset.endpoint)?.replace(/\/?$/, "/") || script?.src || "/";
          this.#vote = Vote.for(new URL("v1/vote", new URL(endpoint, location.href)).href, this.token);
          this.#vote.viewers++;
          this.#vote.addEventListener("change", this.#changed);
          this.#vote.refresh();
        } catch {
          console.error("<feedback-buttons>: token must be a feedback token, and endpoint a URL");
        }
      }
      this.#parts.reasons.replaceChildren(...(this.#vote?.offeredReasons ?? []).map(this.#buildReason));
      this.#render();
    }

    #unbind() {
      if (!this.#vote) return;
      const { comment } = this.#parts;
      if (this.#typing) this.#vote.handOver([comment.selectionStart, comment.selectionEnd]);
      this.#vote.viewers--;
      this.#vote.removeEventListener("change", this.#changed);
      this.#vote = null;
    }

    #changed = ({ detail: news }) => {
      this.#render();
      if (!news) return;
      if (news.event === "feedback-error") console.warn(`<feedback-buttons>: ${news.detail.error}`);
      this.dispatchEvent(new CustomEvent(news.event, { detail: news.detail, bubbles: true, composed: true }));
    };

    #render() {
      const { up, down, undo, status, reasons, form, box, comment, unsentNote } = this.#parts;
      const vote = this.#vote;
      const shown = vote?.shown ?? NO_VOTE;
      up.disabled = down.disabled = !vote;
      up.setAttribute("aria-pressed", shown.value === 1);
      down.setAttribute("aria-pressed", shown.value === -1);
      undo.hidden = shown.value === null;
      const message = this.#label(vote?.state ?? "idle");
      if (status.textContent !== message) status.textContent = message; // screen readers repeat each rewrite
      reasons.hidden = shown.value !== -1 || !reasons.firstChild;
      for (const button of reasons.children) button.setAttribute("aria-pressed", shown.reasons.includes(button.value));
      form.hidden = shown.value === null || this.hasAttribute("no-comment");
      box.dataset.text = vote?.text ?? "";
      if (comment.value !== box.dataset.text) comment.value = box.dataset.text;
      unsentNote.hidden = !vote || vote.typedComment === shown.comment;
      if (!vote?.caret) return;
      const caret = vote.caret;
      vote.caret = null;
      if (this.shadowRoot.activeElement !== comment) {
        comment.focus({ preventScroll: true });
        comment.setSelectionRange(...caret);
      }
    }
  }

  customElements.define("feedback-buttons", FeedbackButtons);
})();
