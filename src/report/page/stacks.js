// Stacks and their source.

const isStartUp = (frame) => frame.function === "_start" || frame.module?.includes("/libc.so");
const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);
const functionOf = (frame) => frame.function ?? "?";

// Innermost first, without the frames that lead to main.
function framesOf(stack) {
  const frames = (data.stacks[stack] ?? []).map((number) => data.frames[number]);
  while (frames.length > 1 && isStartUp(frames.at(-1))) frames.pop();
  return frames;
}

// The innermost frame whose source is the user's, or else the innermost.
const tellingIndex = (frames) =>
  Math.max(
    frames.findIndex((frame) => frame.source),
    0,
  );

function placeOf(frame) {
  if (frame.file) return `${lastPart(frame.file)}:${frame.line}`;
  return frame.module ? `${lastPart(frame.module)}+0x${frame.offset.toString(16)}` : "";
}

const frameName = (frame) => [
  html("span.function", functionOf(frame)),
  " ",
  html("span.place", { title: frame.file ?? frame.module }, placeOf(frame)),
];

// A helper makes arrays for many callers, so `depth` frames may be needed to tell sites apart.
function siteName(stack, depth = 1) {
  const frames = framesOf(stack);
  const shown = frames.slice(tellingIndex(frames)).slice(0, depth);
  const names = shown.map((frame, i) =>
    i ? html("span.caller", " ‹ ", frameName(frame)) : frameName(frame),
  );
  return html("span.site", names.length ? names : "unknown");
}

const TOKENS = new RegExp(
  [
    /(?<comment>\/\*.*?(?:\*\/|$)|\/\/.*|^\s*\*[ /].*)/,
    /(?<literal>"(?:\\.|[^"\\])*"|\b\d[\w.]*)/,
    /(?<keyword>\b(?:if|else|for|while|do|return|static|const|struct|void|int|float|double|def)\b)/,
    /\w+|./,
  ]
    .map((part) => part.source)
    .join("|"),
  "gsu",
);

const coloured = (line) =>
  [...line.matchAll(TOKENS)].map((token) => {
    const kind = Object.keys(token.groups).find((name) => token.groups[name]);
    return kind ? html(`span.${kind}`, token[0]) : token[0];
  });

function sourceOf(frame) {
  if (!frame?.source) return false;
  const lines = frame.source.map((line, i) => {
    const number = frame.first_line + i;
    return html(
      number === frame.line ? "span.line.own" : "span.line",
      { title: line.trim() },
      html("b", number),
      coloured(line),
    );
  });
  return [
    html("pre.source", html("code", lines)),
    frame.edited && note("This file is newer than the build, so the line may have moved."),
  ];
}

// Each frame opens to its source. The telling one starts open, unless the stack is `folded`.
function stackView(stack, folded = false) {
  const frames = framesOf(stack);
  const telling = tellingIndex(frames);
  const rows = frames.map((frame, i) => {
    if (!frame.source) return html("div.frame", frameName(frame));
    const open = i === telling && !folded;
    const row = html("details", { open: open ? "" : undefined });
    row.append(html("summary.frame", frameName(frame)));
    const addSource = () => row.append(html("div", sourceOf(frame)));
    if (open) addSource();
    else row.addEventListener("toggle", addSource, { once: true });
    return row;
  });
  const rest = rows.splice(telling + 6);
  const showRest = (event) => event.target.replaceWith(...rest);
  const more =
    rest.length > 0 && html("button.plain", { onclick: showRest }, `${rest.length} more`);
  return html(
    "div.stack",
    rows.length ? rows : html("div.frame.quiet", "No stack was recorded."),
    more,
  );
}
