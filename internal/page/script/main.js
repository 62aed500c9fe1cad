// Keeps the page current, and asks for a token when the server wants one.

// patience is how long an update may take before the page says that what it shows is old.
const patience = 5000;
const listLimit = 10_000;

const sources = [
  ["v1/targets", targetList, (list) => ({ items: list.items.map(measured) })],
  [`v1/reservations?limit=${listLimit}`, reservationList],
  [`v1/queue?limit=${listLimit}`, queueList],
  ["v1/preemptions", preemptionList],
];

let timer, round = 0, updatedAt, lastTook = 0;
// tokenFault stays on the sign-in form while the page goes on asking without a token.
let tokenFault = "";

function showTrouble(text) {
  say($("#trouble"), text);
  $("#trouble").hidden = !text;
}

function showLists(lists) {
  sources.forEach(([, listing, prepare], i) => listing.show(prepare?.(lists[i]) ?? lists[i]));
  showCalendar(lists[0].items, lists[1].items);
  updatedAt = new Date().toLocaleTimeString();
  say($("#status"), `Updated ${updatedAt}`);
  tokenFault = "";
  showTrouble("");
  $("main").classList.remove("stale");
  $("main").hidden = false;
  $("#login").hidden = true;
}

function showOutage(why) {
  say($("#status"), "Retrying…");
  showTrouble(why + (updatedAt ? ` What you see is from ${updatedAt}.` : ""));
  $("main").classList.add("stale");
  dateAnswer(why);
}

// signOut takes all data off the page: whoever is refused now should not read what an earlier token fetched.
function signOut(why) {
  const isNews = $("#login").hidden || token.value;
  token.keep("");
  for (const [, listing] of sources) listing.show({});
  showCalendar([], []);
  updatedAt = undefined;
  forgetQuestion();
  opened.clear();
  $("#why-pending").reset();
  say($("#status"), "Not signed in");
  showTrouble(why);
  $("main").hidden = $("#forget").hidden = true;
  $("#login").hidden = false;
  if (isNews) $("#token").focus();
}

// interrupt cancels the next update, and disowns one that is under way.
function interrupt() {
  clearTimeout(timer);
  return ++round;
}

// fetchLists waits for every call, so that calls which hang do not pile up behind one that fails at once.
async function fetchLists() {
  // At the sign-in form one call is enough to learn whether the server still refuses.
  if (!$("#login").hidden && !token.value) await call("v1/queue?limit=1");
  const results = await Promise.allSettled(sources.map(([path]) => call(path)));
  const failure = results.find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
  return results.map((result) => result.value);
}

function showFailure(error) {
  if (error.status === 403) signOut(`You may not read this server. ${error.message}`);
  else if (error.status === 401) signOut(token.value ? "The server does not know that token." : tokenFault);
  else showOutage(error.message);
  if (error.status === 401) tokenFault = $("#trouble").textContent;
}

async function update() {
  const mine = interrupt(), started = performance.now();
  if (document.hidden) return say($("#status"), "Paused");
  $("#forget").hidden = !token.value;
  timer = setTimeout(() => showOutage("The server is slow to answer."), patience);
  // After a failure the pause is the shortest, since the time that a hung server took says nothing of its load.
  let pause = shortestPause;
  try {
    const lists = await fetchLists();
    if (mine !== round) return;
    showLists(lists);
    refreshExplanation();
    // A large fleet or a busy server is asked less often. One slow answer may be the end of a hang, so it takes two in a row.
    const took = performance.now() - started;
    pause = Math.min(Math.max(shortestPause, 5 * Math.min(took, lastTook)), longestPause);
    lastTook = took;
  } catch (error) {
    if (mine !== round) return;
    showFailure(error);
  }
  updateAfter(pause);
}

function updateAfter(pause) {
  interrupt();
  timer = setTimeout(update, pause);
}

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.keep($("#token").value.trim());
  $("#token").value = "";
  update();
});
$("#forget").addEventListener("click", () => {
  signOut("");
  updateAfter(shortestPause);
});
document.addEventListener("visibilitychange", update);
setInterval(() => document.hidden || document.querySelectorAll("time").forEach(tick), 1000);

token.restore();
update();
