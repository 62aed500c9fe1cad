// Draws the bookings on a timeline, under the room that reservations have at each time.

const chartColumns = 96, chartsShown = 4;
const dates = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
const dateText = (instant) => dates.format(new Date(instant));

const startOf = (reservation) => (reservation.startTime ? Date.parse(reservation.startTime) : 0);
const replicaCount = (reservation) => reservation.assignments.reduce((sum, assignment) => sum + assignment.replicas, 0);

// timeline is the span of time that is drawn.
let timeline;

// timelineOf runs from now to a little beyond the last start or end, so that a booking without an end shows as such.
function timelineOf(bookings) {
  const minute = 60_000, from = Math.floor(serverNow() / minute) * minute;
  const last = bookings.reduce((latest, b) => Math.max(latest, b.expiresAt ? expiryOf(b) : startOf(b)), from + minute);
  return { from, until: from + 1.05 * (last - from) };
}

// positionOf is 0 at the timeline's left edge, and 1 at its right.
const positionOf = (instant) => Math.min(1, Math.max(0, (instant - timeline.from) / (timeline.until - timeline.from)));

// loadOf returns, for each column of the chart, the most that the reservations have of a resource at one moment.
function loadOf(reservations, resource) {
  const steps = reservations.flatMap((r) => {
    const amount = replicaCount(r) * amountOf(r.requests, resource);
    return [{ at: startOf(r), amount }, { at: expiryOf(r), amount: -amount }];
  });
  // Ends come before starts, so that two bookings back to back do not add up.
  steps.sort((a, b) => a.at - b.at || a.amount - b.amount);
  const peaks = Array(chartColumns).fill(0);
  let load = 0;
  steps.slice(0, -1).forEach((step, i) => {
    load += step.amount;
    const from = Math.floor(positionOf(step.at) * chartColumns), until = Math.ceil(positionOf(steps[i + 1].at) * chartColumns);
    for (let column = from; column < until; column++) peaks[column] = Math.max(peaks[column], load);
  });
  return peaks;
}

function loadChart(resource, targets, reservations) {
  const capacity = targets.reduce((sum, t) => sum + amountOf(t.allocatable, resource) + amountOf(t.headroom, resource), 0);
  const peaks = loadOf(reservations, resource);
  const chart = el("div", "chart", peaks.map((peak) => {
    const column = el("span", peak > capacity + noise ? "over" : "");
    column.style.height = `${peak > noise ? Math.min(100, (100 * peak) / capacity) : 0}%`;
    column.title = amountText(resource, peak);
    return column;
  }));
  chart.setAttribute("aria-hidden", "true"); // the text beside it and the rows below say the same
  const summary = `up to ${amountText(resource, Math.max(...peaks))} of ${amountText(resource, capacity)} reserved`;
  return el("div", "", el("div", "", el("bdi", "name", resource), el("small", "", summary)), chart);
}

// bookedResources puts devices first, since they are what is scarce.
function bookedResources(bookings) {
  const names = [...new Set(bookings.flatMap((b) => Object.keys(b.requests ?? {})))];
  return names.sort((a, b) => b.includes("/") - a.includes("/") || compareText(a, b)).slice(0, chartsShown);
}

function windowBar(booking) {
  const bar = el("span", "window"), left = positionOf(startOf(booking));
  bar.style.marginLeft = `${100 * left}%`;
  bar.style.width = `${100 * (positionOf(expiryOf(booking)) - left)}%`;
  return el("div", "bar", bar);
}

// The server lists no more of what is in a booking's way.
const mostObstacles = 100;

// outlookOf shows the server's message about a booking. Where that ends a list in "and 5 more", the words open the whole lists.
function outlookOf(reservation) {
  const { message, stranded = [], inTheWay = [] } = reservation.booking, key = `outlook/${keyOf(reservation)}`;
  // The counts are at the odd places of the split.
  const parts = message.split(/(?<=[,;] )and (\d+) more(?=\.|$)/);
  if (!opened.has(key)) return parts.map((part, i) => (i % 2 ? moreButton(key, 0, Number(part)) : isolated(part)));
  return [
    isolated(message),
    firstOf(key, [...stranded, ...inTheWay], Infinity, (item) => (item.cause ? strandedLine(item) : [workloadName(item), " on ", isolated(item.target)])),
    inTheWay.length === mostObstacles && `These are the first ${mostObstacles} that are in its way.`,
  ];
}

const bookingList = new Listing($("#calendar"), {
  pageSize: 10,
  empty: "Nothing is booked.",
  key: keyOf,
  words: (b) => [pathOf(b), ...b.assignments.map((a) => a.target)],
  cells: (b) => [
    [workloadName(b), el("small", "", `${numbers.format(replicaCount(b))} × `, isolated(roomText(b.requests ?? {})))],
    [
      windowBar(b),
      el("small", "", `${dateText(b.startTime)} – ${b.expiresAt ? dateText(b.expiresAt) : "no end"}`, b.state !== "Booked" && " · started"),
      b.booking && b.booking.clear < b.booking.size && el("small", "bad", outlookOf(b)),
    ],
  ],
});

function showCalendar(targets, reservations) {
  const bookings = reservations.filter((r) => r.startTime).sort((a, b) => startOf(a) - startOf(b));
  const advances = reservations.filter((r) => r.advance);
  timeline = timelineOf(bookings);
  const axis = el("small", "axis", el("span", "", "now"), el("span", "", dateText(timeline.until)));
  const load = el("div", "", bookedResources(bookings).map((name) => loadChart(name, targets, advances)), el("div", "", el("span"), axis));
  load.id = "load";
  if (!load.isEqualNode($("#load"))) $("#load").replaceWith(load);
  bookingList.show({ items: bookings });
  $("#calendar").hidden = !bookings.length;
}
