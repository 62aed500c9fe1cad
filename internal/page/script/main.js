// Keeps the page current, and asks for a token when the server wants one.

const shortestPause = 2000, longestPause = 30_000;
const listLimit = 10_000;

const sources = [
  ["v1/targets", targetList, (list) => ({ items: list.items.map(measured) })],
  [`v1/reservations?limit=${listLimit}`, reservationList],
  [`v1/queue?limit=${listLimit}`, queueList],
  ["v1/preemptions", preemptionList],
];

let timer, round = 0, updatedAt;

function showTrouble(text) {
  say($("#trouble"), text);
  $("#trouble").hidden = !text;
}

function showLists(lists) {
  sources.forEach(([, listing, prepare], i) => listing.show(prepare?.(lists[i]) ?? lists[i]));
  showCalendar(lists[0].items, lists[1].items);
  updatedAt = new Date().toLocaleTimeString();
  say($("#status"), `Updated ${updatedAt}`);
  showTrouble("");
  $("main").classList.remove("stale");
  $("main").hidden = false;
  $("#login").hidden = true;
}

function showOutage(error) {
  say($("#status"), "Retrying…");
  showTrouble(error.message + (updatedAt ? ` What you see is from ${updatedAt}.` : ""));
  $("main").classList.add("stale");
}

// signOut takes all data off the page: whoever is refused now should not read what an earlier token fetched.
function signOut(why) {
  interrupt();
  token.keep("");
  for (const [, listing] of sources) listing.show({});
  showCalendar([], []);
  updatedAt = undefined;
  $("#explanation").replaceChildren();
  $("#why-pending").reset();
  say($("#status"), "Not signed in");
  showTrouble(why);
  $("main").hidden = $("#forget").hidden = true;
  $("#login").hidden = false;
  $("#token").focus();
}

// interrupt cancels the next update, and disowns one that is under way.
function interrupt() {
  clearTimeout(timer);
  return ++round;
}

async function update() {
  const mine = interrupt(), started = performance.now();
  if (document.hidden) return say($("#status"), "Paused");
  $("#forget").hidden = !token.value;
  try {
    const lists = await Promise.all(sources.map(([path]) => call(path)));
    if (mine !== round) return;
    showLists(lists);
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) return signOut(token.value && "The server does not know that token.");
    if (error.status === 403) return signOut(`You may not read this server. ${error.message}`);
    showOutage(error);
  }
  // A large fleet or a busy server is asked less often.
  timer = setTimeout(update, Math.min(Math.max(shortestPause, 5 * (performance.now() - started)), longestPause));
}

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.keep($("#token").value.trim());
  $("#token").value = "";
  update();
});
$("#forget").addEventListener("click", () => signOut(""));
document.addEventListener("visibilitychange", () => $("#login").hidden && update());
setInterval(() => document.hidden || document.querySelectorAll("time").forEach(tick), 1000);

token.restore();
update();
