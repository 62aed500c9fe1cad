// Shortens long lists, and opens them on request.

// opened has how many items are shown of each list that has been opened. It is kept by
// the list's key and not in its elements, since every update draws those afresh.
const opened = new Map();

// redraws are told the key of a list that has just been opened, and draw it again if it is theirs.
const redraws = [];

const shownOf = (key, limit) => opened.get(key) ?? limit;

// focusKeyed moves the focus to the element that has a key, if it is on the page.
function focusKeyed(key) {
  const element = [...document.querySelectorAll("[data-key]")].find((candidate) => candidate.dataset.key === key);
  element?.focus({ preventScroll: true });
}

// keepingFocus gives the focus back to the element that takes the place of the focused one.
function keepingFocus(draw) {
  const focused = document.activeElement;
  draw();
  if (focused === document.activeElement) return;
  if (focused.isConnected) focused.focus({ preventScroll: true });
  else focusKeyed(focused.dataset.key);
}

// keyed lets a script focus an element, and find it again after an update.
function keyed(key, element) {
  element.dataset.key = key;
  if (element.tagName !== "BUTTON") element.tabIndex = -1;
  return element;
}

// moreButton opens ten times as many items at a time, so that a list of thousands does not freeze the page unasked.
function moreButton(key, shown, total) {
  const button = keyed(`more of ${key}`, el("button", "more", `and ${numbers.format(total - shown)} more`));
  button.addEventListener("click", () => {
    opened.set(key, Math.max(100, 10 * shown));
    for (const redraw of redraws) redraw(key);
    focusKeyed(key);
  });
  return button;
}

// firstOf lists up to limit items, and offers the rest of total. No two lists on the page have the same key.
function firstOf(key, items, limit, show, total = items.length) {
  const shown = items.slice(0, shownOf(key, limit)).map((item) => el("li", "", show(item)));
  return keyed(key, el("ul", "", shown, total > shown.length && el("li", "", moreButton(key, shown.length, total))));
}
