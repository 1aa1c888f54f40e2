// What every section uses. Names from a scenario reach the page only as text nodes, or through `markup`.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const FONT = "system-ui, sans-serif";
const INK = "#1f2933";
const ALARM = "#b42318";
// Okabe and Ito's colours, which most colour-blind readers can tell apart; then darker ones.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9",
  "#555555", "#8c6d00", "#332288", "#882255", "#117733", "#999933"];
const UNKNOWN = "–";

const colourOf = (place) => COLOURS[place % COLOURS.length];
const most = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
const clamp = (value, least, greatest) => Math.max(least, Math.min(value, greatest));

const isShown = (name) => DATA.sections.includes(name);
const isTouched = () => matchMedia("(pointer: coarse)").matches;
const isComparison = () => DATA.variants.length > 1 || DATA.variants[0].seeds > 1;
const isComplete = (variant) => variant.outcome === "complete";
/** A variant's name, which says so wherever it appears if the variant did not complete. */
const variantLabel = (variant) => (isComplete(variant) ? variant.name : `${variant.name} (${variant.outcome})`);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter((child) => child != null));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const aside = (text) => element("p", { className: "aside" }, text);
const linkButton = (text, onclick, more = {}) => element("button", { className: "link", onclick, ...more }, text);

function section(id, title, ...children) {
  const made = element("section", { id }, element("h2", { tabIndex: -1 }, title), ...children);
  document.querySelector("main").append(made);
  return made;
}

/** Takes the view and the keyboard's focus to a section. */
function goTo(id) {
  document.getElementById(id).scrollIntoView();
  document.querySelector(`#${id} h2`).focus({ preventScroll: true });
}

const options = (names) => names.map((name) => element("option", {}, name));

/** A labelled list; `onchange` gets the place of the choice. */
function chooser(id, label, names, onchange, chosen = 0) {
  const select = element("select", { id }, options(names));
  select.selectedIndex = chosen;
  select.onchange = () => onchange(select.selectedIndex);
  return element("label", {}, label, select);
}

/** Calls `redraw` whenever an element's width has changed. */
function whenResized(watched, redraw) {
  let width = watched.clientWidth;
  new ResizeObserver(() => {
    if (!watched.clientWidth || watched.clientWidth === width) return;
    width = watched.clientWidth;
    requestAnimationFrame(redraw);
  }).observe(watched);
}
