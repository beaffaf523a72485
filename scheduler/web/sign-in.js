// Asks for a token, and decides which one this browser keeps.

import { keepToken, sendAs, token } from "./core/api.js";
import { fill, h } from "./core/dom.js";
import { attempt, setTitle } from "./core/parts.js";

export function showSignIn(view, reason, connect) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    const text = input.value.trim();
    const [, fragment] = text.split("#"); // A whole link may have been pasted.
    connect(new URLSearchParams(fragment).get("token") ?? text);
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

/**
 * Keep a token if the service takes it, and return whether it does. That of `skerry up`'s link
 * ends with that run, so it is exchanged for one of this browser's own.
 */
export async function adopt(offered, signal) {
  const kind = await kindOf(offered, signal);
  if (!kind) return false;
  const former = token();
  const hadOwn = former && former !== offered && (await kindOf(former, signal)) === "browser";
  if (kind === "link" && hadOwn) return true;
  keepToken(kind === "link" ? (await sendAs(offered, "POST", "session", signal)).token : offered);
  if (hadOwn) await attempt(() => sendAs(former, "DELETE", "session"));
  return true;
}

async function kindOf(secret, signal) {
  try {
    return (await sendAs(secret, "GET", "service", signal)).token_kind;
  } catch (error) {
    if (error.status === 401) return null;
    throw error;
  }
}
