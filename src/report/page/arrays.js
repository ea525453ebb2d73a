// The table of arrays, and the history of the one that is chosen.

const ROWS_AT_ONCE = 100;

// As html_arrays.c lists them. `view` is set for the making of a view of this array.
const eventOf = ([name, details, seconds, step, thread, scope, stack, view]) => ({
  name: data.texts[name],
  details: data.texts[details],
  scope: data.texts[scope],
  seconds,
  step,
  thread,
  stack,
  view,
});

function rowsOf(process) {
  const findings = data.findings.filter((finding) => processOf(finding) === process);
  const stackText = new Map();
  return process.arrays.map((array, order) => {
    if (!stackText.has(array.created))
      stackText.set(
        array.created,
        framesOf(array.created)
          .map((frame) => `${functionOf(frame)} ${placeOf(frame)}`)
          .join(" "),
      );
    const events = array.events.map(eventOf);
    const own = findings.filter((finding) => finding.array === array.array);
    const op = data.texts[array.op] ?? (array.view ? "view" : "");
    const words = [
      array.array,
      array.label,
      typeText(array),
      op,
      stackText.get(array.created),
      events[0]?.scope,
      array.live ? "live" : "freed",
      own.map((finding) => finding.kind),
    ];
    return { ...array, order, events, op, findings: own, text: words.join(" ").toLowerCase() };
  });
}

function eventView(event, process, withThread) {
  const when = [`step ${grouped(event.step)}`, event.scope, withThread && `thread ${event.thread}`];
  const what = [
    event.view && [arrayLink(process, event.view), " "],
    event.details.replace(/^as \w+ /, ""),
  ];
  const entry = html(
    "details",
    html(
      "summary",
      html("span.what", html("strong", event.name), " ", what),
      html("span.quiet", secondsText(event.seconds, 1e-6)),
      siteName(event.stack),
      html("span.quiet", when.filter(Boolean).join(" · ")),
    ),
  );
  entry.addEventListener("toggle", () => entry.append(stackView(event.stack)), { once: true });
  return html("li", { "data-event": event.name }, entry);
}

function historyView(row, process) {
  const withThread = row.events.some((event) => event.thread !== row.events[0].thread);
  const entries = row.events.map((event) => eventView(event, process, withThread));
  const skipped = row.event_count - entries.length;
  if (skipped)
    entries.splice(
      entries.length / 2,
      0,
      html(
        "li.gap",
        `${counted(skipped, "more event")}: `,
        html("code", `functrace history TRACE ${process.pid}:${row.array}`),
      ),
    );
  return [
    html(
      "div.head",
      html("h2", `Array ${row.array} `, labelChip(row)),
      html("span.quiet", row.live ? "live" : "freed"),
    ),
    html(
      "p.quiet",
      [typeText(row), row.bytes !== undefined && bytesText(row.bytes), row.view && "a view"]
        .filter(Boolean)
        .join(" · "),
    ),
    row.findings.map((finding) =>
      html(`p.flag.${finding.severity}`, html("span.kind", finding.kind), " ", finding.message),
    ),
    html("h3", "Made at"),
    stackView(row.created, entries.length > 0),
    html("h3", "History"),
    process.level === "leaks"
      ? note("Events are recorded from level trace up.")
      : row.partial &&
        note(
          "Events may be missing: old ones that were dropped, or those of another thread or a parent process.",
        ),
    html("ol.history", entries),
  ];
}

const ARRAY_ORDERS = {
  Relevance: (a, b) => a.order - b.order,
  Size: (a, b) => (b.bytes ?? 0) - (a.bytes ?? 0),
  Time: (a, b) => (a.events[0]?.seconds ?? 0) - (b.events[0]?.seconds ?? 0),
};

const ARRAY_COLUMNS = ["Array", "Type", ["Made by", "wide"], ["Size", "number"], ["Life", "share"]];

function arraysView(process, wanted) {
  const rows = (process.rows ??= rowsOf(process));
  if (!rows.length)
    return empty(
      "No arrays to list",
      process.level === "leaks"
        ? "Level leaks knows only the arrays that are live, and none was."
        : "The trace has no live array and no event on one.",
    );
  const start = process.timeline.samples[0]?.seconds ?? 0;
  const end = greatest([
    ...rows.map((row) => row.events.at(-1)?.seconds ?? 0),
    process.timeline.samples.at(-1)?.seconds ?? 0,
  ]);
  const history = html("aside.card", { "aria-label": "History" });
  const list = html("div.rows");
  const count = html("span.quiet", { role: "status" });
  const search = html("input", {
    type: "search",
    placeholder: "Search id, label, type, op, function or file",
    "aria-label": "Search the arrays",
    oninput: () => draw(),
  });
  let chosen = rows.find((row) => row.array === wanted) ?? rows[0];
  let order = "Relevance";

  function life(row) {
    if (!row.events.length) return false;
    const share = (seconds) => clamp((seconds - start) / (end - start || 1), 0, 0.95);
    const born = share(row.events[0].seconds);
    return bar((row.live ? 1 : share(row.events.at(-1).seconds)) - born, born);
  }

  const cellsOf = (row) => [
    [
      html("button.plain", String(row.array)),
      " ",
      labelChip(row),
      " ",
      row.findings
        .slice(0, 1)
        .map((finding) => html(`span.${finding.severity}`, html("span.kind", finding.kind))),
      row.live && !row.findings.length && html("span.kind", "live"),
    ],
    html("span.site", typeText(row)),
    [row.op && html("span.op", row.op, " "), siteName(row.created)],
    row.bytes !== undefined && bytesText(row.bytes),
    life(row),
  ];

  function choose(row, line) {
    chosen = row;
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    line.setAttribute("aria-current", true);
    fill(history, historyView(row, process));
  }

  function draw(most = ROWS_AT_ONCE) {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows
      .filter((row) => words.every((word) => row.text.includes(word)))
      .sort(ARRAY_ORDERS[order]);
    const shown = found.slice(0, most);
    const grid = table(ARRAY_COLUMNS, shown.map(cellsOf));
    shown.forEach((row, i) => {
      const line = grid.tBodies[0].rows[i];
      line.addEventListener("click", () => choose(row, line));
      if (row === chosen) line.setAttribute("aria-current", true);
    });
    fill(count, `${grouped(found.length)} of ${grouped(rows.length)}`);
    fill(
      list,
      found.length ? grid : empty("No array matches", "An array must have every word."),
      found.length > most && html("button.more", { onclick: () => draw(most * 2) }, "Show more"),
    );
  }

  list.addEventListener("keydown", (event) => {
    const line = event.target.closest("tr");
    const next = { ArrowDown: line?.nextSibling, ArrowUp: line?.previousSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button").focus();
    next.click();
  });
  const orderBy = (name) => {
    order = name;
    draw();
  };
  draw();
  fill(history, historyView(chosen, process));
  const choice =
    process.level === "leaks"
      ? "Level leaks knows only the live ones."
      : "They are those in findings, the largest at the peak, the largest live ones, and some from each site.";
  return html(
    "div.arrays",
    html(
      "section.card",
      html("div.head", search, count, choices("Order", Object.keys(ARRAY_ORDERS), order, orderBy)),
      list,
      rows.length < process.arrays_created &&
        note(
          `This page has ${grouped(rows.length)} of ${counted(process.arrays_created, "array")}. `,
          choice,
        ),
    ),
    history,
  );
}
