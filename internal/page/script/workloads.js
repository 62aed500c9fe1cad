// Shows reservations, the queue and preemptions.

const replicasOn = (assignment) => [`${numbers.format(assignment.replicas)} on `, isolated(assignment.target)];

const roomText = (room) => Object.keys(room).map((name) => `${name}=${amountText(name, amountOf(room, name))}`).join(", ");

function victimLine(victim) {
  // An advance reservation that loses some room is not cancelled: it keeps the rest.
  const notes = [`priority ${victim.priority}`, victim.cancelled && !victim.room && "cancelled", victim.overBudget && "over its budget", victim.recalled && "a borrower"];
  const loss = victim.room ? ["lost ", isolated(roomText(victim.room)), " on ", isolated(victim.target)] : replicasOn(victim);
  return [workloadName(victim), ": ", ...loss, el("span", "quiet", ` (${notes.filter(Boolean).join(", ")})`)];
}

const strandedLine = (stranded) => [`${numbers.format(stranded.slots)} stranded on `, isolated(stranded.target), ": ", isolated(stranded.cause)];

function slotsCell(reservation) {
  const { slots } = reservation, key = keyOf(reservation);
  const uses = ["claimed", "idle"].map((use) => `${numbers.format(slots[use])} ${use}`);
  return [
    `${plural(slots.size, "slot")}: ${uses.join(" · ")}`,
    slots.borrowers && el("small", "", `${numbers.format(slots.lent ?? 0)} of the idle ones lent to`, firstOf(`borrowers/${key}`, slots.borrowers, 3, workloadName)),
    slots.missing > 0 && el("small", "bad", `${numbers.format(slots.missing)} missing`),
    slots.stranded && el("small", "bad", firstOf(`stranded/${key}`, slots.stranded, 3, strandedLine)),
  ];
}

const slotWords = (slots) => [slots?.missing > 0 ? "missing" : "", slots?.stranded ? "stranded" : ""];

const borrows = (reservation) => reservation.assignments.some((assignment) => assignment.onLoan);
const estimateOf = (waiter) => waiter.estimatedStart && el("small", "", "expected to start in ", clock("until", waiter.estimatedStart));

const stateOf = (reservation) => (reservation.landed && reservation.state !== "Nominated" ? "Landed" : reservation.state);
const expiryOf = (reservation) => (reservation.expiresAt ? Date.parse(reservation.expiresAt) : Number.MAX_SAFE_INTEGER);

const reservationList = new Listing($("#reservations"), {
  pageSize: 10,
  empty: "Nothing is reserved.",
  key: keyOf,
  words: (r) => [
    pathOf(r), r.kind, stateOf(r), r.advance ? "advance" : "", r.lend ? "lends" : "", borrows(r) ? "borrows" : "",
    ...slotWords(r.slots), ...r.assignments.map((a) => a.target),
  ],
  cells: (r) => [
    [workloadName(r), r.ownedByObject && el("small", "", "Reservation object")],
    [
      el("span", `state ${stateOf(r).toLowerCase()}`, stateOf(r)),
      r.advance && el("span", "quiet", " in advance"),
      r.lend && el("span", "quiet", ", lends"),
      borrows(r) && el("span", "quiet", " borrows"),
      r.for && el("small", "", "for ", isolated(pathOf(r.for[0]))),
      estimateOf(r),
      r.victims?.length > 0 && el("span", "quiet", ` waits for ${plural(r.victims.length, "victim")}`),
    ],
    r.priority,
    r.assignments.length ? firstOf(`assignments/${keyOf(r)}`, r.assignments, 3, replicasOn) : el("span", "quiet", "none"),
    isolated(roomText(r.requests ?? {})),
    r.slots && slotsCell(r),
    r.expiresAt ? clock("until", r.expiresAt) : el("span", "quiet", "no expiry"),
  ],
  orders: {
    expiry: (a, b) => expiryOf(a) - expiryOf(b),
    name: (a, b) => compareText(pathOf(a), pathOf(b)),
    priority: (a, b) => b.priority - a.priority,
  },
});

function whyButton(id) {
  const button = el("button", "", "Why?");
  button.setAttribute("aria-label", `Why is ${pathOf(id)} pending?`);
  button.addEventListener("click", () => askWhyPending(id));
  return button;
}

const queueList = new Listing($("#queue"), {
  pageSize: 10,
  empty: "The queue is empty. Pods, gangs and bindings that wait are not listed here: ask about one under “Why pending?”.",
  key: keyOf,
  words: (entry) => [pathOf(entry), entry.kind],
  cells: (entry) => [
    entry.position,
    [
      workloadName(entry),
      entry.requests && el("small", "", `${numbers.format(entry.replicas ?? 0)} × `, isolated(roomText(entry.requests))),
      entry.ownedByObject && el("small", "", "Reservation object"),
      entry.preemptedBy && el("small", "", "preempted by ", isolated(pathOf(entry.preemptedBy))),
    ],
    entry.priority,
    [
      clock("since", entry.enqueuedAt),
      Date.parse(entry.notBefore) > serverNow() && el("small", "", "backs off for ", clock("until", entry.notBefore)),
      estimateOf(entry),
    ],
    whyButton(entry),
  ],
});

const preemptionKey = (preemption) => preemption.time + keyOf(preemption.workload);

const preemptionList = new Listing($("#preemptions"), {
  pageSize: 10,
  empty: "This replica has preempted nobody since it started.",
  key: preemptionKey,
  words: (preemption) => [pathOf(preemption.workload), ...preemption.victims.flatMap((victim) => [pathOf(victim), victim.target])],
  cells: (preemption) => [
    clock("since", preemption.time),
    [workloadName(preemption.workload), el("small", "", `priority ${preemption.priority}`)],
    preemption.victims.length ? firstOf(`victims/${preemptionKey(preemption)}`, preemption.victims, 5, victimLine) : el("span", "quiet", "only pods that were leaving"),
  ],
});
