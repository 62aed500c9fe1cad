// Draws an answer of POST /v1/explain.

const explanationKey = (...parts) => ["explanation", ...parts].join("/");
const isOfExplanation = (key) => key.startsWith("explanation/");

function tableOf(headings, rows) {
  const table = el("table", "", el("thead", "", el("tr", "", headings.map((heading) => el("th", "", heading)))), el("tbody"));
  table.tBodies[0].append(...rows.map((cells) => rowOf(table, cells)));
  return table;
}

// targetTable shows the first of some targets, and offers the rest of total.
function targetTable(key, headings, targets, total, cells) {
  const shown = targets.slice(0, shownOf(key, 10));
  return keyed(key, el("div", "", tableOf(headings, shown.map(cells)), shown.length < total && el("p", "", moreButton(key, shown.length, total))));
}

const pairs = (object, text) => el("ul", "", Object.keys(object ?? {}).map((name) => el("li", "", isolated(name), ` ${text(name)}`)));
const missingOn = ({ missing }) => pairs(missing, (name) => amountText(name, amountOf(missing, name)));

function holderLine(holder) {
  const state = holder.startTime ? `${holder.state} for ${dateText(holder.startTime)}` : holder.state;
  return [workloadName(holder), " ", isolated(roomText(holder.holds ?? {})), el("span", "quiet", ` (${state}, ${plural(holder.replicas, "replica")})`)];
}

const heldBy = (target) => [
  target.heldBy?.length > 0 && firstOf(explanationKey("holders", target.target), target.heldBy, 5, holderLine, target.holderCount),
  target.unnamed && el("span", "quiet", "work that the report does not name: ", isolated(roomText(target.unnamed))),
];

function roomFor({ availableReplicas, quotaBound }) {
  const unlimited = 2 ** 31 - 1;
  return availableReplicas === unlimited ? "any" : numbers.format(availableReplicas) + (quotaBound ? " (quota)" : "");
}

function refusalParts(refusal) {
  const key = explanationKey("refused", refusal.plugin, refusal.resolvable, refusal.cause);
  return [
    el("h3", "", `${refusal.plugin} refuses ${plural(refusal.count, "target")}: `, isolated(refusal.cause),
      el("small", "", refusal.resolvable ? "Evicting others could cure this." : "No eviction can cure this.")),
    targetTable(key, ["Target", "Reason", "Missing", "Held by"], refusal.targets ?? [], refusal.count, (t) => [
      el("bdi", "name", t.target), isolated(t.reason), missingOn(t), heldBy(t),
    ]),
  ];
}

// These are the words of "berth explain", so that one page of the manual covers both.
const verdicts = {
  Fits: ["good", "fits"],
  Preempting: ["", "fits only by preemption"],
  Queued: ["bad", "waits"],
  Unschedulable: ["bad", "does not fit"],
};

const feasibleColumns = ["Target", "Score", "By plugin", "Replicas that fit", "Missing", "Held by"];

function explanationParts(answer) {
  const { workload, decision, waitsFor, notes, term, queuePosition, estimatedStart, candidates, feasibleCount, feasible, refusals, preemption } = answer;
  const [tone, verdict] = verdicts[decision.outcome] ?? ["", decision.outcome];
  return [
    el("h2", tone, workload.kind === "WhatIf" ? "This workload" : isolated(pathOf(workload)), ` ${verdict}`),
    queuePosition > 0 && el("p", "", `It is number ${numbers.format(queuePosition)} in the queue.`),
    estimatedStart && el("p", "", `Room is being gathered for it. By what is declared, it can start at ${dateText(estimatedStart)}.`),
    decision.reason && el("p", "", isolated(decision.reason)),
    waitsFor && decision.outcome !== "Queued" && el("p", "", el("span", "name", "It also waits: "), isolated(waitsFor.join("; "))),
    ...(notes ?? []).map((note) => el("p", "bad", el("span", "name", "Note: "), isolated(note))),
    decision.assignments?.length > 0 && firstOf(explanationKey("assignments"), decision.assignments, 10, replicasOn),
    term && el("p", "", "It uses the affinity ", isolated(term), ", the first with room. That counts before any score."),
    preemption && el("p", "", el("span", "name", "Preemption: "), isolated(preemption)),
    decision.victims?.length > 0 && firstOf(explanationKey("victims"), decision.victims, 20, victimLine),
    (candidates > 0 || decision.outcome !== "Queued") && el("h3", "", `Feasible: ${numbers.format(feasibleCount)} of ${plural(candidates, "target")}`),
    feasible?.length > 0 && targetTable(explanationKey("feasible"), feasibleColumns, feasible, feasibleCount, (f) => [
      el("bdi", "name", f.target), f.score, pairs(f.plugins, (name) => f.plugins[name]), roomFor(f), missingOn(f), heldBy(f),
    ]),
    ...(refusals ?? []).flatMap(refusalParts),
  ];
}
