// <feedback-buttons token="…">: thumbs, a comment and undo for the one vote that the token allows.
(() => {
  "use strict";
  if (customElements.get("feedback-buttons")) return;

  const script = document.currentScript ?? document.querySelector('script[src*="feedback-buttons.js"]');
  const TIMEOUT_MS = 10_000;
  const LONGEST_WAIT_MS = 8000;

  /** Keeps an unsent choice across reloads, where the page is allowed storage. */
  const unsent = {
    read(key) {
      try {
        return JSON.parse(localStorage.getItem(key));
      } catch {
        return null;
      }
    },
    write(key, choice) {
      try {
        if (choice) localStorage.setItem(key, JSON.stringify(choice));
        else localStorage.removeItem(key);
      } catch {
        // The choice is still retried for as long as the page is open.
      }
    },
  };

  /** One vote as the server has it, and the user's latest choice until the server has that. */
  class Vote extends EventTarget {
    static #byKey = new Map();

    /** Tokens for the same vote share one object, so a renewed token sends what an expired one could not. */
    static for(url, token) {
      const claims = JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
      const anchor = claims.messageId ?? [claims.traceId, claims.spanId];
      const key = `otel-feedback:${JSON.stringify([url, claims.type, claims.sub, anchor])}`;
      if (!Vote.#byKey.has(key)) Vote.#byKey.set(key, new Vote(url, key));
      return Object.assign(Vote.#byKey.get(key), { token });
    }

    saved = { value: null, comment: null };
    state = "idle";
    viewers = 0;
    #url;
    #key;
    #choice;
    #clockOffset = null; // the server's clock minus ours
    #latest = 0;
    #syncing = false;
    #wake = null;

    constructor(url, key) {
      super();
      this.#url = url;
      this.#key = key;
      this.#choice = unsent.read(key);
    }

    get shown() {
      return this.#choice ?? this.saved;
    }

    choose(value, comment = null) {
      this.#choice = { value, comment, clickedAt: Date.now(), votedAt: null };
      this.#stamp();
      this.#tell("saving");
      this.sync();
    }

    /** A choice is dated once, by the server's clock, so that no retry of it can overturn a later vote. */
    #stamp() {
      const choice = this.#choice;
      if (!choice) return;
      if (choice.votedAt === null && this.#clockOffset !== null) {
        const clicked = Math.min(choice.clickedAt, Date.now()) + this.#clockOffset;
        this.#latest = choice.votedAt = Math.max(clicked, this.#latest + 1);
      }
      unsent.write(this.#key, choice);
    }

    /** Sends the choice, or else reads the vote, until the server has answered for good. */
    async sync() {
      if (this.#syncing) return this.#wake?.();
      this.#syncing = true;
      let failures = 0;
      do {
        const token = this.token;
        const sent = this.#choice?.votedAt ? this.#choice : null;
        const { status, reply, retryAfterMs = 0 } = await this.#request(sent);
        if (status === 200) {
          failures = 0;
          this.#settle(sent, reply);
          if (!this.#choice) break;
        } else if (status === 401) {
          if (token !== this.token) continue;
          this.#tell(this.#choice ? "expired" : "idle", { status, error: reply.error });
          break;
        } else if (sent && reply.issues?.[0].field === "votedAt") {
          sent.votedAt = this.#clockOffset = null; // our clock was changed: read the server's again
          this.#latest = 0;
        } else if (sent && (status === 400 || status === 413)) {
          this.#forget(sent);
          this.#tell("failed", { status, error: reply.issues?.[0].message ?? reply.error });
          if (!this.#choice) break;
        } else {
          if (this.#choice) this.#tell("retrying");
          await this.#pause(++failures, retryAfterMs);
        }
      } while (this.#choice || this.viewers);
      this.#syncing = false;
    }

    async #request(choice) {
      try {
        const response = await fetch(this.#url, {
          method: choice ? "POST" : "GET",
          headers: { authorization: `Bearer ${this.token}`, "content-type": "application/json" },
          body: choice && JSON.stringify(choice, ["value", "comment", "votedAt"]),
          credentials: "omit",
          keepalive: Boolean(choice), // finishes even if the page is closed
          signal: AbortSignal.timeout(TIMEOUT_MS),
        });
        const reply = await response.json();
        const status = response.ok && !Number.isInteger(reply.now) ? 0 : response.status;
        return { status, reply: reply ?? {}, retryAfterMs: response.headers.get("retry-after") * 1000 || 0 };
      } catch {
        return { status: 0, reply: {} };
      }
    }

    #settle(sent, { value, comment, votedAt, now }) {
      this.saved = { value, comment };
      this.#clockOffset = now - Date.now();
      if (sent) this.#forget(sent);
      this.#stamp();
      // Only now, because a choice made before this reply has no claim to outrank what it shows.
      this.#latest = Math.max(this.#latest, votedAt ?? 0);
      if (this.#choice) this.#tell("saving");
      else if (sent) this.#tell(value === null ? "removed" : "saved", this.saved);
      else this.#tell("idle");
    }

    #forget(sent) {
      if (this.#choice !== sent) return;
      this.#choice = null;
      if (unsent.read(this.#key)?.clickedAt === sent.clickedAt) unsent.write(this.#key, null); // not another tab's
    }

    #pause(failures, retryAfterMs) {
      const waitMs = Math.min(LONGEST_WAIT_MS, 250 * 2 ** failures) * (0.5 + Math.random() / 2);
      return new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, Math.max(waitMs, retryAfterMs));
      });
    }

    #tell(state, detail = null) {
      this.state = state;
      this.dispatchEvent(new CustomEvent("change", { detail }));
    }
  }

  const LABELS = {
    group: "Rate this answer",
    up: "Good answer",
    down: "Bad answer",
    undo: "Undo",
    comment: "Add a comment (optional)",
    send: "Send",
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
    :host { display: block; }
    :host([hidden]), [hidden] { display: none !important; }
    div, form { display: flex; flex-wrap: wrap; align-items: center; gap: 0.4em; }
    form { margin-top: 0.4em; }
    button, input { box-sizing: border-box; min-height: 2.25em; padding: 0 0.6em; font: inherit; color: inherit;
      background: none; border: 1px solid color-mix(in srgb, currentColor 50%, transparent); border-radius: 0.4em; }
    button { min-width: 2.5em; cursor: pointer; }
    button:disabled { cursor: default; opacity: 0.5; }
    input { flex: 1; min-width: 10em; max-width: 28em; }
    [aria-pressed="true"] { border: 3px solid var(--feedback-accent, #2563eb); padding: 0 calc(0.6em - 2px);
      background: color-mix(in srgb, var(--feedback-accent, #2563eb) 20%, transparent); }
    svg { width: 1.25em; vertical-align: middle; fill: none; stroke: currentColor; stroke-width: 1.75;
      stroke-linejoin: round; }
    [part="down"] svg { rotate: 180deg; }
    span { font-size: 0.875em; }
  `);

  function element(tag, attributes, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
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

    #vote = null;
    #connected = false;
    #parts = null;
    #typedOver = ""; // the vote that the text in the comment box belongs to

    connectedCallback() {
      this.#connected = true;
      this.#parts ??= this.#build();
      this.#bind();
    }

    disconnectedCallback() {
      this.#connected = false;
      this.#unbind();
    }

    attributeChangedCallback(_name, before, after) {
      if (this.#connected && before !== after) this.#bind();
    }

    #label(name) {
      return this.getAttribute(`label-${name}`) ?? LABELS[name];
    }

    #build() {
      const named = (name) => ({ part: name, "aria-label": this.#label(name), title: this.#label(name) });
      const thumb = (name, value) => {
        const button = element("button", { type: "button", ...named(name) }, thumbIcon());
        button.onclick = () => this.#vote.choose(this.#vote.shown.value === value ? null : value);
        return button;
      };
      const [up, down] = [thumb("up", 1), thumb("down", -1)];
      const undo = element("button", { type: "button", part: "undo" }, this.#label("undo"));
      undo.onclick = () => {
        (this.#vote.shown.value === 1 ? up : down).focus(); // this button is about to be hidden
        this.#vote.choose(null);
      };
      const status = element("span", { role: "status", part: "status" });
      const comment = element("input", { ...named("comment"), placeholder: this.#label("comment"), maxlength: 4000 });
      const form = element("form", { part: "form" }, comment, element("button", { part: "send" }, this.#label("send")));
      form.onsubmit = (event) => {
        event.preventDefault();
        this.#vote.choose(this.#vote.shown.value, comment.value.toWellFormed().trim() || null);
      };
      const root = this.attachShadow({ mode: "open" });
      root.adoptedStyleSheets = [sheet];
      root.append(element("div", { role: "group", "aria-label": this.#label("group") }, up, down, undo, status), form);
      return { up, down, undo, status, comment, form };
    }

    #bind() {
      const before = this.#vote;
      this.#unbind();
      const token = this.getAttribute("token");
      if (token) {
        try {
          const endpoint = this.getAttribute("endpoint")?.replace(/\/?$/, "/") ?? script?.src;
          this.#vote = Vote.for(new URL("v1/vote", new URL(endpoint ?? "/", location.href)).href, token);
          this.#vote.viewers++;
          this.#vote.addEventListener("change", this.#changed);
          this.#vote.sync();
        } catch {
          console.error("<feedback-buttons>: token must be a feedback token, and endpoint a URL");
        }
      }
      if (this.#vote !== before) this.#typedOver = "";
      this.#render();
    }

    #unbind() {
      if (!this.#vote) return;
      this.#vote.viewers--;
      this.#vote.removeEventListener("change", this.#changed);
      this.#vote = null;
    }

    #changed = ({ detail }) => {
      this.#render();
      if (!detail) return;
      const name = "status" in detail ? "feedback-error" : "feedback-saved";
      this.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, composed: true }));
    };

    #render() {
      const { up, down, undo, status, comment, form } = this.#parts;
      const { value = null, comment: text = null } = this.#vote?.shown ?? {};
      up.disabled = down.disabled = !this.#vote;
      up.setAttribute("aria-pressed", value === 1);
      down.setAttribute("aria-pressed", value === -1);
      undo.hidden = value === null;
      form.hidden = value === null || this.hasAttribute("no-comment");
      status.textContent = this.#label(this.#vote?.state ?? "idle");
      const shown = JSON.stringify([value, text]);
      if (shown !== this.#typedOver) comment.value = text ?? ""; // a reply must not wipe what is being typed
      this.#typedOver = shown;
    }
  }

  customElements.define("feedback-buttons", FeedbackButtons);
})();
