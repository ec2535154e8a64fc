// A result's row, and the panel that it opens to.

function rowView(row, open = false) {
  const [outcome, verdict] = [value("outcome", row), value("verdict", row)];
  const tone = UNEXPECTED.includes(verdict) ? "bad" : verdict === "changed-signature" ? "warn" : "";
  const summary = element(
    "summary",
    {},
    span(`pill ${outcome}`, outcome),
    span(
      "name",
      element("code", {}, value("case", row)),
      tone && span(`tag ${tone}`, verdict.replace("-", " ")),
      ...value("flags", row).map((flag) => span("tag", flag)),
      value("notes", row).length && span("tag noted", "note"),
    ),
    span("where muted", FAILED.includes(outcome) && span("stage", `${value("stage", row)} · `), value("config", row)),
    stripView(row, 14),
  );
  const view = element("details", { className: "row", open }, summary);
  const fill = () => view.children.length === 1 && view.append(panelView(row));
  summary.addEventListener("click", fill);
  view.addEventListener("toggle", fill);
  if (open) fill();
  return view;
}

function panelView(row) {
  const terms = Object.entries(factsOf(row)).filter(([, fact]) => fact);
  return element(
    "div",
    { className: "detail" },
    notesView(value("notes", row)),
    detail("message", row) && element("pre", {}, detail("message", row)),
    detail("reproduce", row) && commandView(detail("reproduce", row)),
    detail("home", row) && homeView(detail("home", row)),
    element("dl", {}, ...terms.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)])),
    trendsView(row),
  );
}

const homeView = (home) =>
  element("p", { className: "muted" }, "Run it in the report's folder", ...(home === "." ? [] : [", under ", element("code", {}, home)]), ".");

// The lines of the panel. One with nothing to say is left out.
function factsOf(row) {
  const cause = causes[value("cause", row)];
  const peers = everyRow.filter((other) => other !== row && columns.case.codes[other] === columns.case.codes[row]);
  const blamed = value("blamed", row);
  return {
    "cause": cause && resultsLink({ cause: value("cause", row) }, cause.signature || "(no signature)"),
    "listed as": detail("expected", row),
    "remarks": detail("remarks", row),
    ...nightFacts(row),
    "down to": value("blame", row) && `${value("blame", row)}: ${detail("reason", row)}`,
    "other configs": chips(peers.map(peerLink)),
    "ops": chips(value("ops", row).map((op) => resultsLink({ ops: op }, op, blamed.includes(op) ? "blamed" : ""))),
    "reference": detail("reference", row),
    "largest error": detail("error", row),
    "rounding": detail("noise", row),
    "wrong elements": detail("where", row) && element("div", {}, detail("where", row), pictureView(detail("picture", row))),
    "tolerance": detail("tolerance", row),
    "property checked": detail("property", row),
    "time": detail("timings", row),
    "peak memory": detail("memory", row),
    "module": detail("module", row),
    "files": detail("folder", row) && folderView("MLIR and inputs", detail("folder", row), detail("files", row)),
    "reduced": cause?.reduced.length && element("div", {}, ...cause.reduced.map(reducedView)),
    "link": resultsLink({ case: value("case", row), config: value("config", row) }, "this result alone"),
  };
}

// Rows of digits: how much of each cell of the output's last two axes is wrong, in ninths.
function pictureView(rows) {
  if (!rows.length) return "";
  const cell = (x, y, digit) => shape("rect", { x, y, width: 1, height: 1, opacity: 0.4 + digit / 15 });
  const cells = rows.flatMap((row, y) => [...row].flatMap((digit, x) => (digit === "0" ? [] : [cell(x, y, digit)])));
  const label = "The wrong elements over the last two axes. A stronger colour is a larger share.";
  const size = { viewBox: `0 0 ${rows[0].length} ${rows.length}`, width: 8 * rows[0].length };
  return shape("svg", { class: "picture", role: "img", ...size }, shape("title", {}, label), ...cells);
}

function peerLink(row) {
  const [config, outcome] = [value("config", row), value("outcome", row)];
  return resultsLink({ case: value("case", row), config }, `${config}: ${outcome}`, `pill ${outcome}`);
}

// The notes and links of an XFAIL entry. Only a web address becomes a link.
function notesView(notes, prefix) {
  const view = (note) => (/^https?:\/\/\S+$/i.test(note) ? element("a", { href: note, rel: "noreferrer" }, note) : note);
  return notes.length && element("p", { className: "notes" }, prefix, ...notes.flatMap((note) => [view(note), " "]));
}

// A browser lists a folder on disk, but most web servers do not.
function folderView(label, url, files) {
  const folder = location.protocol === "file:" ? element("a", { href: url }, label) : span("", label);
  return chips([folder, ...files.map(([name, file]) => element("a", { className: "file", href: `${url}/${file}` }, name))]);
}

function reducedView({ config, ops, url, files }) {
  const label = `Reduced case${config ? ` on ${config}` : ""}${ops.length ? `: ${ops.join(", ")}` : ""}`;
  return element("div", { className: "reduced" }, folderView(label, url, files));
}
