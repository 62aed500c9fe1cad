// Reads a search: words, and label selectors as kubectl takes them.

const labelKey = String.raw`[^\s,=!<>()]+`, labelValue = String.raw`[^\s,=!<>()]*`;

// Each form of a requirement has a pattern, and a test of a label's value, which is undefined where the label is absent.
const requirements = [
  [String.raw`(${labelKey})\s+(in|notin)\s*\(([^()]*)\)`, (value, operator, set) => set.split(",").map((member) => member.trim()).includes(value) === (operator === "in")],
  [String.raw`(${labelKey})\s*(==|=|!=)\s*(${labelValue})`, (value, operator, wanted) => (value === wanted) !== (operator === "!=")],
  [String.raw`(${labelKey})\s*([<>])\s*(\d+)`, (value, operator, bound) => /^-?\d+$/.test(value) && (operator === "<" ? +value < +bound : +value > +bound)],
  [String.raw`!\s*(${labelKey})`, (value) => value === undefined],
].map(([pattern, test]) => [new RegExp(String.raw`^${pattern}(?=[\s,]|$)`), test]);

const labelOf = (item, key) => (Object.hasOwn(item.labels ?? {}, key) ? item.labels[key] : undefined);

const containsWord = (word, words) => (item) => words(item).join(" ").toLowerCase().includes(word.toLowerCase());

// wordTests is the search of a list whose items have no labels.
const wordTests = (text, words) => text.split(/\s+/).filter(Boolean).map((word) => containsWord(word, words));

// selectorTests returns a test for each part of a search such as "east tier=gpu,rack in (1,2)". It throws on a part that it cannot read.
function selectorTests(text, words, items) {
  const tests = [];
  for (let rest = text; ;) {
    rest = rest.replace(/^[\s,]+/, "");
    if (!rest) return tests;
    const { length, test } = firstRequirement(rest) ?? firstWord(rest, words, items);
    tests.push(test);
    rest = rest.slice(length);
  }
}

function firstRequirement(text) {
  for (const [pattern, test] of requirements) {
    const [whole, key, ...operands] = pattern.exec(text) ?? [];
    if (whole) return { length: whole.length, test: (item) => test(labelOf(item, key), ...operands) };
  }
  return undefined;
}

// A bare word that is a label's key asks for that label, as it does for kubectl. Any other is looked for in the text.
function firstWord(text, words, items) {
  const [word] = /^[^\s,]+/.exec(text), hasLabel = (item) => labelOf(item, word) !== undefined, contains = containsWord(word, words);
  if (/[=!<>()]/.test(word) && !items.some(contains)) throw new Error(`"${word}" is not a selector such as rack=1, rack!=1, rack in (1,2) or !rack.`);
  return { length: word.length, test: items.some(hasLabel) ? hasLabel : contains };
}
