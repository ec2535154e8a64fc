// Failures grouped by cause, with what the XFAIL lists and triage say of each.

const causesOf = (rows) => largestFirst(grouped(rows.filter((row) => value("cause", row)), (row) => value("cause", row)));

function causeView(id, rows, largest, choose) {
  const { outcome, stage, signature, reduced } = causes[id];
  const configs = largestFirst(grouped(rows, (row) => value("config", row)));
  const where = configs.map(([config, some]) => (configs.length > 1 ? `${config}\u00a0${thousands(some.length)}` : config));
  const chooser = element(
    "button",
    { type: "button", onclick: choose },
    element("b", {}, thousands(rows.length)),
    element("code", {}, signature || "(no signature)"),
    span("muted", span("pill", outcome), ` at ${stage} · ${where.join(", ")}`),
  );
  const view = element("div", { className: `cause ${outcome}` }, chooser, ...causeNotes(rows), ...reduced.map(reducedView));
  view.style.setProperty("--share", `${(100 * rows.length) / largest}%`);
  view.dataset.cause = id;
  return view;
}

// One cause can be several faults, so a note says how many of its results it is about.
function causeNotes(rows) {
  const noted = largestFirst(grouped(rows, (row) => value("notes", row))).filter(([notes]) => notes.length);
  const views = noted.slice(0, 3).map(([notes, some]) =>
    notesView(notes, some.length < rows.length && span("muted", `${thousands(some.length)} of them: `)));
  return noted.length > 3 ? [...views, element("p", { className: "muted" }, `and ${counted(noted.length - 3, "more note")}`)] : views;
}

function fillTopCauses(box) {
  const groups = causesOf(everyRow);
  const choose = (id) => () => {
    go(addressOf("results", new URLSearchParams({ cause: id })));
    scrollTo(0, 0);
  };
  box.append(...groups.slice(0, 8).map(([id, rows]) => causeView(id, rows, groups[0][1].length, choose(id))));
  if (groups.length > 8) box.append(resultsLink({ outcome: "failed" }, `All ${thousands(groups.length)} causes`, "more"));
}
