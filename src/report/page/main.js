// The header, the notes, and the choice of view. An address ends in #VIEW/PROCESS/ARRAY.

const VIEWS = {
  findings: ["Findings", findingsView],
  timeline: ["Timeline", timelineView],
  flame: ["Flame graphs", flameView],
  arrays: ["Arrays", arraysView],
  ops: ["Ops", opsView],
};

const processName = ({ pid, rank, host }) =>
  `pid ${pid}${rank === undefined ? "" : `, rank ${rank} on ${host}`}`;

function verdict() {
  const parts = [
    data.errors && counted(data.errors, "error"),
    data.warnings && counted(data.warnings, "warning"),
  ];
  return parts.filter(Boolean).join(", ") || "No findings";
}

function drawHeader(process, index, view) {
  const figure = (name, value, tone = "plain") =>
    html(`div.${tone}`, html("dt", name), html("dd", value));
  const state = {
    exited: "exited",
    running: "still running",
    stopped: "ended without a normal exit",
  };
  document.title = `${verdict()} · ${visible(process.command)} · functrace`;
  fill($("h1"), process.command);
  fill($("#about"), `${processName(process)} · level ${process.level} · ${state[process.state]}`);
  fill(
    $("#figures"),
    figure(
      data.process_count > 1 ? `In ${counted(data.process_count, "process")}` : "Result",
      verdict(),
      data.errors ? "error" : data.warnings ? "warning" : "clean",
    ),
    figure("Peak", bytesText(process.peak_bytes)),
    figure("Live at the end", [
      bytesText(process.live_bytes),
      process.live_arrays > 0 && html("small", ` in ${counted(process.live_arrays, "array")}`),
    ]),
    figure("Arrays", grouped(process.arrays_created)),
    figure("Ops", grouped(process.ops_run)),
    figure("Steps", grouped(process.steps)),
  );
  Object.keys(VIEWS).forEach((name, i) => {
    const link = $("nav").children[i];
    link.href = `#${name}/${index}`;
    link.setAttribute("aria-current", name === view ? "page" : "false");
  });
  $("#process").value = index;
}

function currentPlace() {
  const [view, index, array] = location.hash.slice(1).split("/");
  return {
    view: Object.hasOwn(VIEWS, view) ? view : "findings",
    index: data.processes[Number(index)] ? Number(index) : 0,
    array: Number(array),
  };
}

function drawView() {
  const { view, index, array } = currentPlace();
  drawHeader(data.processes[index], index, view);
  fill($("main"), VIEWS[view][1](data.processes[index], array));
}

function drawNotes() {
  const notes = [
    data.notes.map((text) => note(text)),
    leftOut(data, "notes", "note"),
    data.process_count > data.processes.length &&
      note(
        `The findings are of all ${grouped(data.process_count)} processes; the rest is of the `,
        `${data.processes.length} with the highest peaks.`,
      ),
    data.suppressions
      .filter((rule) => rule.count)
      .map((rule) =>
        note(
          `Suppressed: ${grouped(rule.count)} by `,
          html("code", `${rule.kind}:${rule.pattern}`),
        ),
      ),
    leftOut(data, "suppressions", "suppression"),
  ]
    .flat()
    .filter(Boolean);
  fill($("footer"), notes.length > 0 && [html("h3", "Notes"), notes]);
}

fill(
  $("nav"),
  Object.values(VIEWS).map(([title]) => html("a", title)),
);
fill(
  $("#process"),
  data.processes.map((process, i) =>
    html("option", { value: i }, `${processName(process)} · peak ${bytesText(process.peak_bytes)}`),
  ),
);
$("#process").hidden = data.processes.length < 2;
$("#process").addEventListener("change", (event) => {
  location.hash = `${currentPlace().view}/${event.target.value}`;
});
addEventListener("hashchange", drawView);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || !$("input") || event.target === $("input")) return;
  event.preventDefault();
  $("input").focus();
});
drawView();
drawNotes();
