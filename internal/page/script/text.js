// Turns values into text and elements.

const $ = (selector, within = document) => within.querySelector(selector);

// el makes an element. A string among the children becomes a text node, and is never read as markup.
function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// say leaves equal text alone, so that a selection lasts and a screen reader does not repeat it.
function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// isolated keeps right-to-left marks in a user's text from reordering what is around it.
const isolated = (text) => el("bdi", "", text);

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const sizes = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const plural = (n, noun) => `${numbers.format(n)} ${noun}${n === 1 ? "" : "s"}`;
const compareText = new Intl.Collator("en", { numeric: true }).compare;

const pathOf = (id) => `${id.namespace}/${id.name}`;
const keyOf = (id) => [id.kind, id.namespace, id.name, id.uid].join("/");
const kindOf = (id) => (id.kind === "Workload" ? "" : id.kind);
const workloadName = (id) => el("span", "", el("bdi", "name", pathOf(id)), kindOf(id) && el("bdi", "quiet", ` ${id.kind}`));

const binaryUnits = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const decimalUnits = ["m", "", "k", "M", "G", "T", "P", "E"];

// amountOf reads one resource from an object of quantities, as the server writes them.
function amountOf(resources, name) {
  if (!resources || !Object.hasOwn(resources, name)) return 0;
  const [, digits, unit] = /^(-?[\d.]+)(.*)$/.exec(resources[name]);
  return digits * (unit.endsWith("i") ? 1024 ** binaryUnits.indexOf(unit) : 1000 ** (decimalUnits.indexOf(unit) - 1));
}

function amountText(name, amount) {
  if (!/memory|storage|hugepages/.test(name) || amount < 1024) return numbers.format(amount);
  const power = Math.min(Math.floor(Math.log2(amount) / 10), binaryUnits.length - 1);
  return sizes.format(amount / 1024 ** power) + binaryUnits[power];
}

function durationText(milliseconds) {
  const s = Math.max(0, Math.round(milliseconds / 1000));
  const [days, hours, minutes] = [s / 86400, (s / 3600) % 24, (s / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m ${s % 60}s` : `${s}s`;
}

// clock makes the time "until" or "since" an instant, which tick keeps current.
function clock(direction, instant) {
  const time = el("time", direction);
  time.dateTime = time.title = instant;
  tick(time);
  return time;
}

function tick(time) {
  const ahead = Date.parse(time.dateTime) - serverNow();
  say(time, durationText(time.className === "until" ? ahead : -ahead));
}
