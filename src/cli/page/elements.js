// Elements and numbers. Text reaches the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);

/** Strings among `children` become text. An attribute that is a function listens to the event of its name. */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fillElement(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A definition list of the [term, value] pairs that have a value. */
function facts(pairs) {
  const rows = pairs.filter(([, value]) => value && value.length !== 0);
  return html(
    "dl",
    { class: "facts" },
    rows.map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const most = (items, valueOf) => items.reduce((best, item) => Math.max(best, valueOf(item)), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;

/** Three significant digits and an SI prefix, as on the command line. */
function formatCount(amount, unit = "") {
  let power = 0;
  for (; amount >= 999.5; ++power) amount /= 1000;
  return `${power > 0 ? amount.toPrecision(3) : amount} ${" kMGTPE"[power].trim()}${unit}`.trim();
}

const formatBytes = (bytes) => formatCount(bytes, "B");
const formatExact = (amount) => amount.toLocaleString("en-US");
const formatTensor = (tensor) => `${tensor.type} ${tensor.shape}`;

/** Empty unless the tensor is rounded to INT8. */
function formatScale({ scale, zeroPoint } = {}) {
  if (!scale) return "";
  return `${Number(scale.toPrecision(4))}${zeroPoint ? `, zero point ${zeroPoint}` : ""}`;
}
