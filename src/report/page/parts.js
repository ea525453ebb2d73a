// The data, and what every view is made of. Text enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

// Controls, and the marks that reorder text, would hide what a name really is.
const visible = (text) =>
  String(text).replace(/[\0-\x08\n-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (mark) => {
    const code = mark.charCodeAt(0);
    return (code > 255 ? "\\u" : "\\x") + code.toString(16).padStart(2, "0");
  });

// Children may be nested lists. Those that are false or missing are left out.
function fill(parent, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  parent.replaceChildren(
    ...present.map((child) => (child instanceof Node ? child : visible(child))),
  );
  return parent;
}

function dress(node, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, visible(value));
  }
  return fill(node, children);
}

// html("p.quiet", {attributes}?, ...children)
function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return dress(document.createElement(tag), classes, children);
}

function svg(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

const grouped = new Intl.NumberFormat("en").format;
const counted = (count, noun) =>
  `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Ties go to the even digit, as in the messages, which printf wrote.
const tenths = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
  useGrouping: false,
}).format;

function bytesText(bytes) {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const unit = Math.floor(Math.log2(bytes) / 10);
  return `${tenths(bytes / 1024 ** unit)} ${"KMGTPE"[unit - 1]}iB`;
}

// With enough digits to tell apart times that differ by `grain`.
function secondsText(seconds, grain = seconds / 100, scale = seconds) {
  const [factor, unit] = scale >= 1 ? [1, "s"] : scale >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  const digits = grain ? clamp(Math.ceil(-Math.log10(grain * factor) - 1e-9), 0, 9) : 0;
  return `${(seconds * factor).toFixed(digits)} ${unit}`;
}

const typeText = (array) => (array.dtype ? `${array.dtype}[${array.shape.join(", ")}]` : "");
const labelChip = (array) => array.label !== undefined && html("span.label", array.label);
const note = (...text) => html("p.note", text);
const empty = (title, ...text) => html("div.empty", html("h2", title), html("p", text));
const leftOut = (owner, key, noun) =>
  owner.left_out?.[key] > 0 &&
  note(`${counted(owner.left_out[key], noun)} did not fit in this page.`);
const bar = (share, start = 0) =>
  html("span.bar", html("i", { style: `margin-left:${100 * start}%;width:${100 * share}%` }));

const card = (title, tools, ...content) =>
  html("section.card", html("div.head", html("h2", title), html("div.tools", tools)), content);

// Each column is a title, or [title, classes]; each row a list of cells.
function table(columns, rows) {
  const cell = (tag, index, content) =>
    html(Array.isArray(columns[index]) ? `${tag}.${columns[index][1]}` : tag, content);
  const titles = columns.map((column, i) => cell("th", i, [column].flat()[0]));
  const body = rows.map((row) =>
    html(
      "tr",
      row.map((content, i) => cell("td", i, content)),
    ),
  );
  return html("table", html("thead", html("tr", titles)), html("tbody", body));
}

// Buttons of which one is pressed. It calls `choose` only on a click.
function choices(title, names, first, choose) {
  const press = (chosen) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", names[i] === chosen));
    choose(chosen);
  };
  const buttons = names.map((name) =>
    html("button", { "aria-pressed": name === first, onclick: () => press(name) }, name),
  );
  return html("div.choices", { role: "group", "aria-label": title }, buttons);
}

// That of a finding's first occurrence. On several hosts, two ranks may have one pid.
const processOf = ({ pids, ranks }) =>
  data.processes.find(
    ({ pid, rank }) => pid === pids[0] && (rank === undefined || rank === ranks?.[0]),
  );

// A link to the array's history, if the page has it.
function arrayLink(process, id) {
  const index = data.processes.indexOf(process);
  if (process) process.ids ??= new Set(process.arrays.map((array) => array.array));
  const name = `array ${id}`;
  return process?.ids.has(id) ? html("a", { href: `#arrays/${index}/${id}` }, name) : name;
}
