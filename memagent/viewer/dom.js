// Build elements and word numbers. Strings only ever become text nodes, so run text stays text.
"use strict";

const byId = (id) => document.getElementById(id);

/** `h("p.dim", "text", child)`. Arrays are flattened, and empty children are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

const numbers = new Intl.NumberFormat("en");
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const whole = (n) => numbers.format(n);
const count = (n, word) => `${whole(n)} ${word}${n === 1 ? "" : "s"}`;
const dollars = (n) => `$${n.toFixed(n < 1 ? 4 : 2)}`;
const seconds = (n) =>
  n < 1 ? `${Math.round(n * 1000)} ms` : n < 120 ? `${n.toFixed(1)} s` : `${(n / 60).toFixed(1)} min`;
const date = (at) => (at ? dates.format(at * 1000) : "");
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const tokens = (usage) => usage.fresh_tokens + usage.cached_tokens + usage.output_tokens;
