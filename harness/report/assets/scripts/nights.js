// A result over the nights: its strip, when it last passed, and the lines of its times and sizes.

const { names: NIGHTS, states: STATES } = data("index").nights;
const nightsLabel = (first, last) => (first === last ? NIGHTS[first] : `${NIGHTS[first]} to ${NIGHTS[last]}`);

// The column holds the first night and the state of each span, one after the other.
function spansOf(row) {
  const flat = value("spans", row);
  return Array.from({ length: flat.length / 2 }, (_, number) => {
    const [outcome, description] = STATES[flat[2 * number + 1]];
    return { first: flat[2 * number], last: (flat[2 * number + 2] ?? NIGHTS.length) - 1, outcome, description };
  });
}

// A cell for each of the last `length` nights, or for each span where the nights are too many to tell apart.
function stripView(row, length) {
  if (NIGHTS.length < 2) return null;
  const start = Math.max(NIGHTS.length - length, 0);
  const spans = spansOf(row);
  spans.unshift({ first: 0, last: spans[0].first - 1, outcome: "absent", description: "not there yet" });
  const cells = spans.flatMap(({ first, last, outcome, description }) => {
    const from = Math.max(first, start);
    const step = NIGHTS.length - start > 60 ? NIGHTS.length : 1;
    const some = [];
    for (let night = from; night <= last; night += step) {
      const end = Math.min(night + step - 1, last);
      some.push(element("i", { className: outcome.replace(" ", "-"), title: `${nightsLabel(night, end)}: ${description}` }));
      some.at(-1).style.flexGrow = end - night + 1;
    }
    return some;
  });
  return element("span", { className: "strip", role: "img", ariaLabel: "Outcome by night" }, ...cells);
}

function nightFacts(row) {
  if (NIGHTS.length < 2) return {};
  const ran = spansOf(row).filter(({ outcome }) => outcome === "pass" || FAILED.includes(outcome));
  const lastPass = ran.findLast(({ outcome }) => outcome === "pass");
  const facts = {
    "nights": span("nights", stripView(row, NIGHTS.length), span("ends muted", span("", NIGHTS[0]), span("", NIGHTS.at(-1)))),
    "last pass": lastPass ? NIGHTS[lastPass.last] : "never, in these nights",
  };
  if (!FAILED.includes(value("outcome", row))) return facts;
  const began = (isOther) => {
    const { first } = ran[ran.findLastIndex(isOther) + 1];
    return first ? NIGHTS[first] : `${NIGHTS[0]} or before`;
  };
  const failing = began(({ outcome }) => outcome === "pass");
  const thisWay = began(({ description }) => description !== ran.at(-1).description);
  return { ...facts, "failing since": failing, "this failure since": thisWay !== failing && thisWay };
}

const threeDigits = (number) => Number(number.toPrecision(3));
const UNITS = {
  seconds: (seconds) => (seconds < 1 ? `${threeDigits(seconds * 1e3)} ms` : `${threeDigits(seconds)} s`),
  bytes: (bytes) => {
    const power = Math.min(Math.max(Math.floor(Math.log2(bytes * 1.001) / 10), 0), 3);
    return `${threeDigits(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
  },
  count: (number) => thousands(Math.round(number)),
};

// Undoes the coding of trends.py, for one result.
function measuresOf(line, row) {
  const { points, smallest, steps } = data("trends");
  line.bytes ??= atob(line.data);
  return points.flatMap(([first, last], number) => {
    const at = 2 * (row * points.length + number);
    const code = line.bytes.charCodeAt(at) + 256 * line.bytes.charCodeAt(at + 1);
    return code ? [{ first, last, measure: smallest * Math.exp((code - 1) / steps) }] : [];
  });
}

// The line starts at zero, so that noise looks small and a doubling looks like one.
function lineView(line, measures) {
  const top = Math.max(...measures.map(({ measure }) => measure), 1e-6);
  const show = UNITS[line.unit];
  const places = measures.map(({ first, last, measure }) => [
    (50 * (first + last)) / (NIGHTS.length - 1),
    100 - (100 * measure) / top,
  ]);
  const dots = measures.map(({ first, last, measure }, number) => {
    const title = `${nightsLabel(first, last)}: ${first === last ? "" : "median "}${show(measure)}`;
    const [x, y] = places[number];
    return shape("circle", { cx: `${x}%`, cy: `${y}%`, r: measures.length > 20 ? 1.5 : 2.5 }, shape("title", {}, title));
  });
  const curve = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shape("polyline", { points: places.join(" ") }));
  const caption = element("figcaption", {}, span("muted", line.name), element("b", {}, show(measures.at(-1).measure)));
  return element("figure", {}, caption, shape("svg", { class: "lines", role: "img", "aria-label": `${line.name} by night` }, curve, ...dots));
}

function trendsView(row) {
  if (NIGHTS.length < 2) return null;
  const lines = data("trends").lines.map((line) => [line, measuresOf(line, row)]).filter(([, measures]) => measures.length);
  return lines.length && element("div", { className: "trends" }, ...lines.map((each) => lineView(...each)));
}
