// Calls the JSON API. Its URLs are relative, so that the page works under a proxy's prefix.

const requestTimeout = 15_000;

// The page asks again after a pause within these bounds.
const shortestPause = 2000, longestPause = 30_000;

// token outlasts a reload where the browser allows storage.
const token = {
  value: "",
  restore() {
    try {
      this.value = sessionStorage.getItem("berth.token") ?? "";
    } catch { /* storage is blocked */ }
  },
  keep(value) {
    this.value = value;
    try {
      if (value) sessionStorage.setItem("berth.token", value);
      else sessionStorage.removeItem("berth.token");
    } catch { /* storage is blocked */ }
  },
};

// CallError is a failed call. Its status is 0 if no answer came.
class CallError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Expiry goes by the server's clock, which the browser's may be far from.
let clockOffset = 0;
const serverNow = () => Date.now() + clockOffset;

function noteClock(response) {
  // The header has whole seconds, so a small difference is noise.
  const offset = Date.parse(response.headers.get("Date")) + 500 - Date.now();
  if (Math.abs(offset - clockOffset) > 2000) clockOffset = offset;
}

// call gets a path, or posts a body to it.
async function call(path, body) {
  const request = { headers: {}, cache: "no-store", redirect: "error", signal: AbortSignal.timeout(requestTimeout) };
  if (token.value) request.headers.Authorization = `Bearer ${token.value}`;
  if (body) {
    request.method = "POST";
    request.headers["Content-Type"] = "application/json";
    request.body = JSON.stringify(body);
  }
  const noAnswer = () => new CallError(0, request.signal.aborted ? "The server does not answer." : "The server is unreachable.");
  let response;
  try {
    response = await fetch(path, request);
  } catch {
    throw noAnswer();
  }
  noteClock(response);
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (request.signal.aborted) throw noAnswer();
  const cause = answer?.detail ?? "the body is not berth's JSON";
  throw new CallError(response.status, `The server answered ${response.status}: ${cause}${cause.endsWith("?") ? "" : "."}`);
}
