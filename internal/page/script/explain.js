// Asks POST /v1/explain, and shows its answer.

// parseRequests reads "cpu=4,memory=16Gi". The server judges the quantities.
function parseRequests(text) {
  const requests = new Map();
  for (const pair of text.split(",").map((part) => part.trim()).filter(Boolean)) {
    const [, name, quantity] = /^([^=\s]+)\s*=\s*([^=\s]+)$/.exec(pair) ?? [];
    if (!name) throw new Error(`Requests: "${pair}" is not name=quantity. Commas part the resources, as in cpu=1.5,memory=2Gi.`);
    if (requests.has(name)) throw new Error(`Requests: "${name}" is given twice.`);
    requests.set(name, quantity);
  }
  return Object.fromEntries(requests);
}

const filled = (input) => input.value.trim() || undefined;

// Each form's fields, as the body of a request.
const questions = {
  "what-if": (fields) => ({
    workload: {
      // A kind of its own keeps it from being taken for a workload that has a reservation.
      kind: "WhatIf",
      namespace: filled(fields.namespace),
      name: "what-if",
      requests: parseRequests(fields.requests.value),
      replicas: fields.replicas.valueAsNumber,
      priority: fields.priority.valueAsNumber,
      preemptionPolicy: fields.preempt.checked ? "PreemptLowerPriority" : "Never",
    },
  }),
  "why-pending": (fields) => ({
    pending: { kind: filled(fields.kind), namespace: filled(fields.namespace), name: fields.workload.value.trim() },
  }),
};

function tableOf(headings, rows) {
  const table = el("table", "", el("thead", "", el("tr", "", headings.map((heading) => el("th", "", heading)))), el("tbody"));
  table.tBodies[0].append(...rows.map((cells) => rowOf(table, cells)));
  return table;
}

const pairs = (object) => firstOf(Object.entries(object ?? {}), Infinity, ([name, value]) => [isolated(name), ` ${value}`]);
const holderLine = (holder) => [workloadName(holder), el("span", "quiet", ` (${holder.state}, ${plural(holder.replicas, "replica")})`)];
const heldBy = (target) => target.heldBy?.length > 0 && firstOf(target.heldBy, 5, holderLine);
const partOf = (shown, total) => shown < total && el("p", "quiet", `and ${numbers.format(total - shown)} more`);

function roomFor({ availableReplicas, quotaBound }) {
  const unlimited = 2 ** 31 - 1;
  return availableReplicas === unlimited ? "any" : numbers.format(availableReplicas) + (quotaBound ? " (quota)" : "");
}

function refusalParts(refusal) {
  const targets = refusal.targets ?? [];
  return [
    el("h3", "", `${refusal.plugin} refuses ${plural(refusal.count, "target")}: `, isolated(refusal.cause),
      el("small", "", refusal.resolvable ? "Evicting others could cure this." : "No eviction can cure this.")),
    tableOf(["Target", "Reason", "Missing", "Held by"], targets.map((t) => [
      el("bdi", "name", t.target), isolated(t.reason), pairs(t.missing), heldBy(t),
    ])),
    partOf(targets.length, refusal.count),
  ];
}

const verdicts = {
  Scheduled: ["good", "would be scheduled"],
  Fits: ["good", "fits"],
  Unchanged: ["good", "would stay where it is"],
  Preempting: ["", "would preempt"],
  Queued: ["bad", "would wait"],
  Unschedulable: ["bad", "is unschedulable"],
};

function explanationParts({ workload, decision, term, queuePosition, estimatedStart, candidates, feasibleCount, feasible, refusals, preemption }) {
  const [tone, verdict] = verdicts[decision.outcome] ?? ["", decision.outcome];
  return [
    el("h2", tone, workload.kind === "WhatIf" ? "This workload" : isolated(pathOf(workload)), ` ${verdict}`),
    queuePosition > 0 && el("p", "", `It is number ${numbers.format(queuePosition)} in the queue.`),
    estimatedStart && el("p", "", `Room is being gathered for it. By what is declared, it can start at ${dateText(estimatedStart)}.`),
    decision.reason && el("p", "", isolated(decision.reason)),
    decision.assignments?.length > 0 && firstOf(decision.assignments, 10, replicasOn),
    term && el("p", "", "It uses the affinity ", isolated(term), ", the first with room. That counts before any score."),
    preemption && el("p", "", el("span", "name", "Preemption: "), isolated(preemption)),
    decision.victims?.length > 0 && firstOf(decision.victims, 20, victimLine),
    el("h3", "", `Feasible: ${numbers.format(feasibleCount)} of ${plural(candidates, "target")}`),
    feasible?.length > 0 && tableOf(["Target", "Score", "By plugin", "Replicas that fit", "Missing", "Held by"], feasible.map((f) => [
      el("bdi", "name", f.target), f.score, pairs(f.plugins), roomFor(f), pairs(f.missing), heldBy(f),
    ])),
    partOf(feasible?.length ?? 0, feasibleCount),
    ...(refusals ?? []).flatMap(refusalParts),
  ];
}

// explain gives each request a place of its own, so that a late answer to an earlier one shows nowhere.
async function explain(form) {
  const place = el("div", "", el("p", "quiet", "Asking…"));
  $("#explanation").replaceChildren(place);
  try {
    const answer = await call("v1/explain", questions[form.id](form.elements));
    place.replaceChildren(...explanationParts(answer).filter(Boolean));
  } catch (error) {
    place.replaceChildren(el("p", "alert", error.message));
  }
  if (place.isConnected) $("#explain").scrollIntoView({ block: "nearest" });
}

function askWhyPending(id) {
  const form = $("#why-pending"), { kind, namespace, workload } = form.elements;
  [kind.value, namespace.value, workload.value] = [id.kind, id.namespace, id.name];
  explain(form);
}

for (const form of document.querySelectorAll("#explain form")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    explain(form);
  });
}
