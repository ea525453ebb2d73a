// Flame graphs of the peak and of the leaks, with callers above what they call.

const FLAME_ROW = 26;
const NARROWEST_SHARE = 0.002;

// `sites` have `created`, `op`, `bytes` and `count`.
function flameTree(sites) {
  const branch = (parent, name, frame) => ({
    parent,
    name,
    frame,
    bytes: 0,
    count: 0,
    children: new Map(),
  });
  const root = branch(undefined, "all");
  for (const site of sites) {
    const steps = framesOf(site.created)
      .reverse()
      .map((frame) => [frame, functionOf(frame), frame]);
    if (site.op !== undefined) steps.push([site.op, `op ${site.op}`]);
    const path = [root];
    for (const [key, name, frame] of steps) {
      const parent = path.at(-1);
      if (!parent.children.has(key)) parent.children.set(key, branch(parent, name, frame));
      path.push(parent.children.get(key));
    }
    for (const node of path) {
      node.bytes += site.bytes;
      node.count += site.count;
    }
  }
  return root;
}

// A function has one colour wherever it appears.
const flameColour = ({ frame, name }) =>
  colourOf(
    frame
      ? [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 0) % 8
      : REST,
  );

function flameCard(title, sites, ...notes) {
  const root = flameTree(sites);
  let measure = root.bytes ? "bytes" : "count";
  let focus = root;
  const graph = html("div.flame");
  const caption = html("p.caption");
  const source = html("div");
  const amount = (node) =>
    measure === "bytes" ? bytesText(node.bytes) : counted(node.count, "array");
  const describe = (node) =>
    fill(
      caption,
      html("span.site", node.frame ? frameName(node.frame) : node.name),
      html("span", `${bytesText(node.bytes)} in ${counted(node.count, "array")}`),
      html("span.quiet", percent(node[measure] / (root[measure] || 1))),
    );

  const widestFirst = (node) => [...node.children.values()].sort((a, b) => b[measure] - a[measure]);
  const widestFrame = (node) =>
    node && (widestFrame(widestFirst(node)[0]) ?? (node.frame?.source && node.frame));

  const area = (depth, left, width) =>
    `top:${depth * FLAME_ROW}px;left:${100 * left}%;width:${100 * width}%`;

  function boxOf(node, depth, left, width, isAbove) {
    const name = html("span", node.name, node.frame?.line > 0 && `:${node.frame.line}`);
    const words = html("span.words", name, " ", html("small", amount(node)));
    const attributes = {
      style: `${area(depth, left, width)};--hue:${flameColour(node)}`,
      "aria-label": `${node.name}, ${amount(node)}`,
      onclick: () => zoom(node),
      onfocus: () => describe(node),
      onpointerenter: () => describe(node),
    };
    node.box = html(isAbove ? "button.above" : "button", attributes, width > 0.03 && words);
    return node.box;
  }

  function draw() {
    const boxes = [];
    let rows = 0;
    const place = (depth, box) => {
      rows = Math.max(rows, depth + 1);
      boxes.push(box);
    };
    const share = (node) => (node === focus ? 1 : node[measure] / (focus[measure] || 1));
    const descend = (node, depth, left) => {
      place(depth, boxOf(node, depth, left, share(node)));
      const children = widestFirst(node);
      const slivers = children.filter((child) => share(child) < NARROWEST_SHARE);
      for (const child of children.slice(0, children.length - slivers.length)) {
        descend(child, depth + 1, left);
        left += share(child);
      }
      const width = sum(slivers.map(share));
      if (width < NARROWEST_SHARE) return;
      const words = width > 0.1 && `${grouped(slivers.length)} too narrow to draw`;
      place(depth + 1, html("div.slivers", { style: area(depth + 1, left, width) }, words));
    };
    const callers = [];
    for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, depth) => place(depth, boxOf(node, depth, 0, 1, true)));
    descend(focus, callers.length, 0);
    fill(graph, boxes).style.height = `${rows * FLAME_ROW}px`;
    describe(focus);
    const frame = focus === root ? widestFrame(root) : (focus.frame ?? focus.parent.frame);
    fill(
      source,
      frame?.source && [
        focus === root && html("h3", "At the end of the widest path"),
        html("div.stack", html("div.frame", frameName(frame)), sourceOf(frame)),
      ],
    );
  }

  function zoom(node) {
    focus = node;
    draw();
    node.box.focus();
  }

  graph.addEventListener("keydown", (event) => event.key === "Escape" && zoom(root));
  graph.addEventListener("pointerleave", () => describe(focus));
  const measureBy = (name) => {
    measure = name === "Bytes" ? "bytes" : "count";
    draw();
  };
  draw();
  const tools = choices("Width", ["Bytes", "Arrays"], root.bytes ? "Bytes" : "Arrays", measureBy);
  return card(title, tools, graph, caption, notes, source);
}

function peakFlame({ peak, peak_bytes: highest }) {
  if (!peak?.sites.length) return empty("No peak", "No sample of this process found a live array.");
  const unplaced = peak.bytes - sum(peak.sites.map((site) => site.bytes));
  return flameCard(
    `The peak, at step ${grouped(peak.step)}`,
    peak.sites,
    note(
      "Choose a box to zoom in and see its source. Escape shows all. ",
      highest > peak.bytes &&
        `This is the highest sample; the true peak was ${bytesText(highest)}. `,
      unplaced > 0 && `Smaller sites with ${bytesText(unplaced)} in all did not fit in this page.`,
    ),
  );
}

function flameView(process) {
  const sitesOf = (items) => items.map((item) => ({ ...item, created: item.stacks.created }));
  const leaks = sitesOf(data.findings.filter((finding) => finding.kind === "leak"));
  const live = sitesOf(data.live);
  const ofAll = data.process_count > 1 ? ", in all processes" : "";
  const twice = () =>
    note("A view counts its whole buffer, so a buffer that two sites hold counts in both.");
  return [
    peakFlame(process),
    leaks.length > 0 && flameCard(`Leaks${ofAll}`, leaks, twice()),
    leftOut(data, "findings", "finding"),
    live.length > 0 &&
      flameCard(`Live when the trace ends${ofAll}`, live, twice(), leftOut(data, "live", "site")),
    !leaks.length &&
      !live.length &&
      !data.left_out?.findings &&
      empty(
        "No leaks",
        process.state === "exited"
          ? "None was reported at exit."
          : "This process had no leak check.",
      ),
  ];
}
