// Shows a list in a section's table, a page at a time, with search and sort.

// nameColumns gives each cell its column's heading, for the layout on a phone.
function nameColumns(table, row) {
  for (const cell of row.cells) cell.dataset.column = table.tHead.rows[0].cells[cell.cellIndex].textContent;
  return row;
}

const rowOf = (table, cells) => nameColumns(table, el("tr", "", cells.map((cell) => el("td", "", cell))));

class Listing {
  #items = [];
  #cut = false;
  #page = 0;
  #rows = new Map();

  // A view has: pageSize; empty, the text for no items; key, words and cells, each a function of an item;
  // and optionally orders, a comparison for each option of the section's select; matched, which is told what matches;
  // and hasLabels, which makes its search take label selectors.
  constructor(section, view) {
    this.view = view;
    [this.table, this.count, this.search, this.order] = ["table", ".count", "input", "select"].map((s) => $(s, section));
    this.note = el("p", "quiet");
    this.range = el("span", "quiet");
    this.previous = el("button", "previous", "Previous");
    this.next = el("button", "next", "Next");
    this.pager = el("div", "pager", this.range, this.previous, this.next);
    section.append(this.note, this.pager);

    this.search.addEventListener("input", () => this.#turnTo(0));
    this.order?.addEventListener("change", () => this.#turnTo(0));
    this.previous.addEventListener("click", () => this.#turnTo(this.#page - 1));
    this.next.addEventListener("click", () => this.#turnTo(this.#page + 1));
    redraws.push(() => this.#turnTo(this.#page));
  }

  // show takes a listing as the API answers it.
  show(list) {
    this.#items = list.items ?? [];
    this.#cut = Boolean(list.continue);
    this.#turnTo(this.#page);
  }

  // searchTests returns the tests that an item has to pass, and what is wrong with the search if it cannot be read.
  #searchTests() {
    try {
      return { tests: (this.view.hasLabels ? selectorTests : wordTests)(this.search.value, this.view.words, this.#items) };
    } catch (error) {
      return { tests: [() => false], fault: error.message };
    }
  }

  #matches(tests) {
    const matches = this.#items.filter((item) => tests.every((test) => test(item)));
    // The sort is stable, so ties keep the server's order.
    return this.order ? matches.sort(this.view.orders[this.order.value]) : matches;
  }

  #turnTo(page) {
    const { tests, fault } = this.#searchTests();
    const matches = this.#matches(tests), size = this.view.pageSize, total = this.#items.length;
    const last = Math.max(0, Math.ceil(matches.length / size) - 1);
    this.#page = Math.max(0, Math.min(page, last));
    const from = this.#page * size, shown = matches.slice(from, from + size);
    keepingFocus(() => this.#patch(shown));
    this.view.matched?.(matches);

    const notes = [];
    if (!matches.length) notes.push(total ? fault ?? "Nothing matches the search." : this.view.empty);
    if (this.#cut) notes.push(`Only the first ${numbers.format(total)} are loaded; "berth get" lists them all.`);
    say(this.note, notes.join(" "));
    say(this.count, numbers.format(total) + (this.#cut ? "+" : ""));
    say(this.range, `${numbers.format(from + 1)}–${numbers.format(from + shown.length)} of ${numbers.format(matches.length)}`);
    this.note.hidden = !notes.length;
    this.table.hidden = !matches.length;
    this.pager.hidden = last === 0;
    // A disabled button would drop the focus.
    this.previous.setAttribute("aria-disabled", this.#page === 0);
    this.next.setAttribute("aria-disabled", this.#page === last);
  }

  // patch touches only the cells that changed, so that focus and selection outlast an update.
  #patch(items) {
    const body = this.table.tBodies[0], before = this.#rows;
    this.#rows = new Map();
    for (const item of items) {
      const key = this.view.key(item), fresh = rowOf(this.table, this.view.cells(item)), row = before.get(key) ?? fresh;
      [...fresh.cells].forEach((cell, i) => cell.isEqualNode(row.cells[i]) || row.cells[i].replaceWith(cell));
      this.#rows.set(key, row);
    }
    for (const [key, row] of before) if (!this.#rows.has(key)) row.remove();
    [...this.#rows.values()].forEach((row, i) => body.rows[i] === row || body.insertBefore(row, body.rows[i] ?? null));
  }
}
