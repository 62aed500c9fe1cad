// Asks POST /v1/explain, and keeps the answer current.

// parseRequests reads "cpu=4,memory=16Gi". The server judges the names and the quantities.
function parseRequests(text) {
  const requests = new Map();
  for (const pair of text.split(",").map((part) => part.trim()).filter(Boolean)) {
    const [, name, quantity] = /^([^=\s]+)\s*=\s*([^=\s]+)$/.exec(pair) ?? [];
    if (!name) throw new Error(`Requests: "${pair}" is not name=quantity. Commas part the resources, as in cpu=1.5,memory=2Gi.`);
    if (requests.has(name)) throw new Error(`Requests: "${name}" is given twice.`);
    requests.set(name, quantity);
  }
  if (!requests.size) throw new Error("Requests: none is given. Say what one replica takes, as in cpu=1.5,memory=2Gi.");
  return Object.fromEntries(requests);
}

const filled = (input) => input.value.trim() || undefined;

// Each form's fields, as the body of a request.
const bodies = {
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

// question is what was last asked, or undefined. It has the request's body, and from the first answer on also that
// answer and answeredAt. restsUntil is when it may be asked again unprompted, and calls counts how often it was asked.
let question;

// showInExplanation leaves equal content alone, so that a selection lasts and a screen reader does not repeat it.
function showInExplanation(...parts) {
  const place = $("#explanation"), fresh = el("div", "", parts);
  if (!fresh.isEqualNode(place.firstChild)) keepingFocus(() => place.replaceChildren(fresh));
}

// dateAnswer says when the answer was given. With a reason why it could not be renewed, it marks the answer as old.
function dateAnswer(whyOld) {
  const at = question?.answeredAt, isOld = Boolean(at && whyOld);
  say($("#answered"), isOld ? `This answer is old: it is from ${at}. ${whyOld}` : at ? `As of ${at}.` : "");
  $("#answered").className = isOld ? "bad" : "quiet";
  $("#explanation").classList.toggle("old", isOld);
}

function forgetQuestion() {
  question = undefined;
  for (const key of opened.keys()) if (isOfExplanation(key)) opened.delete(key);
  $("#explanation").replaceChildren();
  dateAnswer();
}

// ask drops an answer that a later call or another question has overtaken.
async function ask() {
  const asked = question, mine = ++asked.calls, started = performance.now();
  const isLatest = () => asked === question && mine === asked.calls;
  asked.restsUntil = Infinity;
  try {
    const answer = await call("v1/explain", asked.body);
    if (!isLatest()) return;
    [asked.answer, asked.answeredAt] = [answer, new Date().toLocaleTimeString()];
    showInExplanation(...explanationParts(answer));
    dateAnswer();
  } catch (error) {
    if (!isLatest()) return;
    if (!asked.answer) showInExplanation(el("p", "alert", error.message));
    dateAnswer(error.message);
    if (error.status === 400 && !asked.answer) return; // Asking again would not mend it.
  }
  // A search for victims can take seconds, and one open tab should not keep the server at it.
  asked.restsUntil = performance.now() + Math.min(5 * (performance.now() - started), longestPause);
}

function refreshExplanation() {
  if (question && performance.now() >= question.restsUntil) ask();
}

async function explain(form) {
  forgetQuestion();
  try {
    question = { body: bodies[form.id](form.elements), calls: 0 };
  } catch (error) {
    showInExplanation(el("p", "alert", error.message));
    return;
  }
  const asked = question;
  showInExplanation(el("p", "quiet", "Asking…"));
  await ask();
  if (asked === question) $("#explain").scrollIntoView({ block: "nearest" });
}

function askWhyPending(id) {
  const form = $("#why-pending"), { kind, namespace, workload } = form.elements;
  [kind.value, namespace.value, workload.value] = [id.kind, id.namespace, id.name];
  explain(form);
  $("#explanation").focus();
}

// The server lists only so many targets and holders, so a list that is opened may need a longer answer.
redraws.push((key) => {
  if (!isOfExplanation(key)) return;
  showInExplanation(...explanationParts(question.answer));
  if (opened.get(key) <= (question.body.limit ?? 0)) return;
  question.body.limit = opened.get(key);
  ask();
});

for (const form of document.querySelectorAll("#explain form")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    explain(form);
  });
}
