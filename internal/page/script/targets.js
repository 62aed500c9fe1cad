// Shows each target's room.

const amounts = ["allocatable", "headroom", "used", "held", "nominated", "free", "awaited", "over", "lendable"];
const totalsShown = 8;

// roomOf divides one resource of a target. The API's "reserved" includes "nominated", so held is the difference.
function roomOf(target, name) {
  const [allocatable, occupied, reserved, nominated, free, headroom] =
    ["allocatable", "occupied", "reserved", "nominated", "free", "headroom"].map((field) => amountOf(target[field], name));
  // "occupied" leaves out the resources that the target does not list as allocatable.
  const used = Math.max(occupied, amountOf(target.used, name));
  // A nominee is charged in full while its victims still are. Only an excess beyond that is an overcommitment.
  const excess = Math.max(0, used + reserved - allocatable - headroom), awaited = Math.min(nominated, excess);
  return {
    name, allocatable, headroom, used, nominated, awaited,
    held: Math.max(0, reserved - nominated),
    free: Math.max(0, free),
    over: excess - awaited,
    lendable: amountOf(target.promised, name),
  };
}

// measured adds what sorting and drawing need, once per update.
function measured(target) {
  const { pods, ...used } = target.used ?? {}; // Pods are unlimited where they are not listed.
  const rooms = Object.keys({ ...target.allocatable, ...target.headroom, ...used }).sort()
    .map((name) => roomOf(target, name))
    .filter((room) => amounts.some((amount) => room[amount] > 0));
  // To use some of a resource of which there is none is fuller than full. The share stays finite, so that two such can be compared.
  const largestShare = (part) => Math.max(0, ...rooms.map((room) => (room.allocatable ? part(room) / room.allocatable : Math.sign(part(room)) * Number.MAX_VALUE)));
  return {
    ...target, rooms,
    fullness: largestShare((room) => room.used + room.held + room.nominated - room.awaited),
    promised: largestShare((room) => room.held + room.nominated),
  };
}

// Below half of the smallest unit, an amount is an error of rounding.
const noise = 0.0005;

// widthsOf draws awaited room once, as nominated. It is taken from used, and then from held, since a hold can be a victim too.
function widthsOf({ used, held, nominated, free, awaited }) {
  const widths = { used: used - awaited, held: held - Math.max(0, awaited - used), nominated, free };
  return Object.entries(widths).filter(([, width]) => width > noise);
}

function gauge(room) {
  const present = (amount) => room[amount] > noise;
  const text = (amount) => `${amountText(room.name, room[amount])} ${amount}`;
  const widths = widthsOf(room), whole = widths.reduce((sum, [, width]) => sum + width, 0);
  const bar = el("div", "bar", widths.map(([segment, width]) => {
    const part = el("span", segment);
    part.style.flexGrow = (100 * width) / whole;
    part.title = text(segment);
    return part;
  }));
  bar.setAttribute("aria-hidden", "true"); // the text says the same
  return el("div", "gauge",
    el("div", "", isolated(room.name), el("span", "", `${text("free")} of ${amountText(room.name, room.allocatable)}`)),
    bar,
    el("small", "",
      ["used", ...["held", "nominated"].filter(present)].map(text).join(" · "),
      present("awaited") && ` (${text("awaited")})`,
      present("lendable") && ` · ${text("lendable")}`,
      present("headroom") && ` · ${text("headroom")}`,
      present("over") && el("span", "bad", ` · ${text("over")}`)));
}

const gauges = (rooms) => (rooms.length ? el("div", "gauges", rooms.map(gauge)) : el("span", "quiet", "It reports no resources."));

// showTotals sums the resources that most targets have.
function showTotals(targets) {
  const sums = new Map();
  for (const room of targets.flatMap((target) => target.rooms)) {
    const sum = sums.get(room.name);
    if (!sum) {
      sums.set(room.name, { ...room, targets: 1 });
      continue;
    }
    for (const amount of amounts) sum[amount] += room[amount];
    sum.targets++;
  }
  const common = [...sums.values()].sort((a, b) => b.targets - a.targets).slice(0, totalsShown).sort((a, b) => (a.name < b.name ? -1 : 1));
  const totals = el("div", "", targets.length > 1 && [el("div", "name", `${plural(targets.length, "target")} in all`), gauges(common)]);
  totals.id = "totals";
  if (!totals.isEqualNode($("#totals"))) $("#totals").replaceWith(totals);
}

const targetList = new Listing($("#targets"), {
  pageSize: 10,
  empty: "No targets yet. Report one with PUT /v1/targets/{name}, or let berth watch a cluster.",
  key: (target) => target.name,
  hasLabels: true,
  words: (target) => [target.name, target.provider, target.region, ...Object.entries(target.labels ?? {}).flat()],
  cells: (target) => [
    [
      el("bdi", "name", target.name),
      el("small", "", isolated([target.provider, target.region, target.taints?.length && plural(target.taints.length, "taint")].filter(Boolean).join(" · "))),
      target.labels && el("small", "labels", firstOf(`labels/${target.name}`, Object.entries(target.labels).sort(), 3, (label) => isolated(label.join("=")))),
      target.deleting && el("small", "bad", "being deleted"),
      target.notice && el("small", "bad", isolated(target.notice)),
    ],
    gauges(target.rooms),
  ],
  orders: {
    name: (a, b) => compareText(a.name, b.name),
    fullest: (a, b) => b.fullness - a.fullness,
    emptiest: (a, b) => a.fullness - b.fullness,
    promised: (a, b) => b.promised - a.promised,
  },
  matched: showTotals,
});
