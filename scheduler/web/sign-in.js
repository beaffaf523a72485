// Asks for a token.

import { keepToken } from "./core/api.js";
import { fill, h } from "./core/dom.js";
import { setTitle } from "./core/parts.js";

export function showSignIn(view, reason, connect) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    const text = input.value.trim();
    const [, fragment] = text.split("#"); // A whole link may have been pasted.
    keepToken(new URLSearchParams(fragment).get("token") ?? text);
    connect();
  }
  setTitle("Sign in");
  fill(
    view,
    h(
      "form.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "p.quiet",
        "Open the link that ",
        h("code", "skerry up"),
        " or ",
        h("code", "skerry view"),
        " printed, or paste a token.",
      ),
      reason && h("p.note.bad", { role: "alert" }, reason),
      h("label", { for: "token" }, "Token"),
      input,
      h("button.primary", "Sign in"),
      h(
        "p.quiet.small",
        h("code", "skerry token create NAME"),
        " makes one. This browser keeps it until you sign out.",
      ),
    ),
  );
  input.focus();
}
