// Each op's calls, time and bytes.

function opsView(process) {
  const { profile } = process;
  if (!profile?.length)
    return empty(
      "No ops were recorded",
      process.level === "leaks" ? "That takes level trace." : "The trace has none.",
    );
  const longest = greatest(profile.map((row) => row.own_seconds)) || 1;
  const columns = [
    "Op",
    ["Calls", "number"],
    ["Own time", "number"],
    ["", "share"],
    ["With inner ops", "number.wide"],
    ["Operands", "number"],
  ];
  const cells = (row) => [
    html("span.site", row.op ?? "?"),
    grouped(row.calls),
    secondsText(row.own_seconds),
    bar(row.own_seconds / longest),
    secondsText(row.seconds),
    bytesText(row.bytes),
  ];
  return card(
    "Time in ops",
    [],
    table(columns, profile.map(cells)),
    leftOut(process, "profile", "op"),
    note(
      "From the events that the trace still holds. For an op on a device, the time is that of queueing it.",
    ),
  );
}
