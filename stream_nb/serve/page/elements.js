// Making and updating elements, and writing figures.
"use strict";

const $ = id => document.getElementById(id);
const whole = number => number.toLocaleString("en");
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

function duration(seconds) {
  const units = Object.entries({day: 86400, hour: 3600, minute: 60});
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
  return counted(Math.max(0, Math.floor(seconds / size)), unit);
}

// The date is left out of a time of today.
function moment(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

// Users' text only ever reaches the page through here, as text nodes. A child that is false is left
// out. The attribute `size`, from 0 to 1, is for the style sheet, as the policy forbids `style`.
function make(tag, {size, ...attributes}, ...children) {
  const isDrawn = ["svg", "polyline"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (size !== undefined) node.style.setProperty("--size", size);
  node.append(...children.flat().filter(Boolean).flatMap(breakable));
  return node;
}

// A long name wraps best between its words, and an address between its parts.
function breakable(child) {
  if (typeof child !== "string") return child;
  return child.split(/(?<=\S{6}[_/])/).flatMap((part, place) => place ? [make("wbr", {}), part] : part);
}

const heading = text => make("h2", {}, text);
const paragraph = (...text) => make("p", {}, ...text);
const note = (...text) => make("p", {class: "quiet"}, ...text);
const cell = content => content instanceof HTMLTableCellElement ? content : make("td", {}, content);
const row = (name, ...cells) => make("tr", {}, make("th", {scope: "row"}, name), cells.map(cell));

function table(kind, heads, rows) {
  const head = heads && make("thead", {}, make("tr", {}, heads.map(text => make("th", {scope: "col"}, text))));
  return make("table", {class: kind}, head, make("tbody", {}, rows));
}

function command(text) {
  return make("div", {class: "command"}, make("pre", {}, text), make("button", {"data-action": "copy"}, "Copy"));
}

const quoted = word => /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

// Give a node these children, but touch only what differs, which keeps the focus and any selection.
function fill(node, children) {
  const fresh = [...make("div", {}, children).childNodes];
  while (node.childNodes.length > fresh.length) node.lastChild.remove();
  fresh.forEach((child, place) => {
    const old = node.childNodes[place];
    if (!old) node.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) fill(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}
