// The findings, and for a process that has not exited, its ops in flight and its live arrays.

const FINDINGS_AT_ONCE = 50;
const OPEN_AT_FIRST = 3;
const OF_LIVE_ARRAYS = ["leak", "growth", "pinned-buffer", undefined];

function titleOfCall({ kind, cause, op }) {
  if (kind === "double-free") return "Freed again at";
  if (kind === "use-after-free" && !cause) return "Used at";
  if (kind === "pinned-buffer") return "View made at";
  if (kind === "race") return cause === "free" ? "Freed at" : "Called at";
  if (op) return "Op called at";
  return kind === "memory-limit" ? "Asked for at" : "Noticed at";
}

function titleOfOther({ kind, cause }) {
  if (kind === "stale-copy") return cause === "copied" ? "Copied at" : "Device op called at";
  if (cause === "wrap") return "Wrapped at";
  return kind === "race" ? "The other thread's op called at" : "Last handed out for writing at";
}

function titledStacks(item) {
  const titles = {
    at: item.kind === "crash" ? "Crashed at" : item.access === "load" ? "Loaded at" : "Stored at",
    call: titleOfCall(item),
    other: titleOfOther(item),
    freed: item.kind === "double-free" ? "First freed at" : "Freed at",
    created: "Made at",
  };
  return Object.entries(titles)
    .filter(([key]) => key in item.stacks)
    .map(([key, title]) => ({ title, stack: item.stacks[key] }));
}

function factsOf(item) {
  const described = (array) => [typeText(array), " ", labelChip(array)];
  const facts = {
    [item.count > 1 ? "For example" : "Array"]: item.array && [
      arrayLink(processOf(item), item.array),
      " ",
      described(item),
    ],
    Kinds: item.variants?.map((kind, i) => [i ? ", " : "", `${kind.count} of `, described(kind)]),
    Op: item.op,
    Step: item.step?.toString(),
    Scope: item.scope,
    Ranks: item.ranks
      ?.slice()
      .sort((a, b) => a - b)
      .join(", "),
    Pids: data.process_count > 1 && !item.ranks && item.pids.join(", "),
    "Found by": item.compared && `comparing ${item.compared} memory, so there is no line`,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return html(
    "dl.facts",
    known.map(([name, value]) => html("div", html("dt", name), html("dd", value))),
  );
}

const largestTable = (process, arrays) =>
  table(
    ["The largest live arrays", "Type", "Made at", ["Size", "number"]],
    arrays.map((array) => [
      [arrayLink(process, array.array), " ", labelChip(array)],
      typeText(array),
      siteName(array.created),
      bytesText(array.bytes),
    ]),
  );

function findingView(item, open) {
  const stacks = titledStacks(item);
  const repeats = !OF_LIVE_ARRAYS.includes(item.kind) && item.count > 1;
  const summary = html(
    "summary",
    html("span.kind", { title: item.severity }, item.kind ?? "live"),
    html("span.message", item.message),
    repeats && html("span.quiet", counted(item.count, "time")),
    stacks.length > 0 && siteName(stacks[0].stack),
  );
  const view = html(
    `details.card.finding.${item.severity ?? "live"}`,
    { open: open ? "" : undefined },
    summary,
  );
  const addBody = () =>
    view.append(
      html(
        "div.body",
        factsOf(item),
        html(
          "div.stacks",
          stacks.map(({ title, stack }) => html("div", html("h3", title), stackView(stack))),
        ),
        item.largest && largestTable(processOf(item), item.largest),
      ),
    );
  if (open) addBody();
  else view.addEventListener("toggle", addBody, { once: true });
  return view;
}

function findingList(items, openCount, start = 0) {
  const end = start + FINDINGS_AT_ONCE;
  const showMore = (event) => event.target.replaceWith(findingList(items, 0, end));
  return html(
    "div",
    items.slice(start, end).map((item, i) => findingView(item, i < openCount)),
    end < items.length &&
      html("button.more", { onclick: showMore }, `Show more of ${grouped(items.length)}`),
  );
}

function findingsCard() {
  const kinds = [...new Set(data.findings.map((finding) => finding.kind))];
  const list = html("div", findingList(data.findings, OPEN_AT_FIRST));
  const narrow = (kind) =>
    fill(
      list,
      findingList(
        data.findings.filter((item) => kind === "All" || item.kind === kind),
        OPEN_AT_FIRST,
      ),
    );
  return [
    kinds.length > 1 && html("div.filters", choices("Kind", ["All", ...kinds], "All", narrow)),
    list,
  ];
}

function nothingFound(process) {
  const unchecked = {
    leaks: "Level leaks looks only for leaks, crashes and failed allocations.",
    trace: "Level trace does not check pointers, or what kernels do.",
    check: "Level check leaves out the checks that read the data.",
  };
  return empty(
    "No findings",
    `${counted(process.arrays_created, "array")} and ${counted(process.ops_run, "op")} were traced. `,
    process.partial && "Only part of the run could be recorded. ",
    unchecked[process.level],
  );
}

function findingsView(process) {
  const unfinished = {
    running: "This process was still running, so it has had no leak check.",
    stopped: "This process ended without a normal exit, so it had no leak check.",
  };
  const inFlight = (call) =>
    card(`Op "${call.op ?? "?"}" was in flight on thread ${call.thread}`, [], stackView(call.call));
  return [
    unfinished[process.state] && html("p.banner", unfinished[process.state]),
    data.findings.length ? findingsCard() : nothingFound(process),
    leftOut(data, "findings", "finding"),
    process.in_flight?.map(inFlight),
    leftOut(process, "in_flight", "call"),
    data.live.length > 0 && [
      html("h2.section", "Live when the trace ends"),
      findingList(data.live, 0),
    ],
    leftOut(data, "live", "site"),
  ];
}
