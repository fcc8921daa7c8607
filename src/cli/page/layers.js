// The table of layers, and the details of the selected node.

const LAYER_COLUMNS = [
  { heading: "#", key: (node) => node.position, style: "number faint" },
  { heading: "Layer", key: (node) => node.name, style: "long" },
  { heading: "Operation", key: (node) => node.operation, style: "long" },
  { heading: "Shape", key: (node) => node.shape, style: "mono" },
  { heading: "Precision", key: (node) => node.layer.precision, style: "precision" },
  { heading: "Tactic", key: (node) => node.layer.tactic, style: "mono long" },
  { heading: "Multiply-adds", key: (node) => node.layer.multiplyAdds, style: "number", format: formatCount },
  { heading: "Weights", key: (node) => node.layer.weightBytes, style: "number", format: formatBytes },
];

class LayerTable {
  constructor(nodes, select) {
    this.nodes = nodes.filter((node) => node.layer);
    const columns = LAYER_COLUMNS.filter(({ key }) => this.nodes.some((node) => key(node) !== ""));
    const cellMakers = columns.map((column) => this.cellMaker(column));
    this.rows = new Map(
      this.nodes.map((node) => [
        node,
        html(
          "tr",
          { class: node.tone, click: () => select(node) },
          cellMakers.map((make) => make(node)),
        ),
      ]),
    );
    this.headings = columns.map((column, index) =>
      html(
        "th",
        { class: column.style },
        html("button", { click: () => this.sortBy(column, index) }, column.heading),
      ),
    );
    this.body = html("tbody", {}, [...this.rows.values()]);
    this.element = html(
      "table",
      { id: "layers" },
      html("thead", {}, html("tr", {}, this.headings)),
      this.body,
    );
  }

  /** A column of amounts also shows each as a bar. */
  cellMaker({ key, style, format }) {
    if (!format) return (node) => html("td", { class: style, title: key(node) }, `${key(node)}`);
    const largest = most(this.nodes, key);
    return (node) =>
      html(
        "td",
        {
          class: `${style} bar`,
          style: `--part:${percent(key(node), largest)}`,
          title: formatExact(key(node)),
        },
        key(node) > 0 ? format(key(node)) : "",
      );
  }

  /** Amounts start with the largest. A second click turns the order round. */
  sortBy({ key, format }, index) {
    const before = this.headings[index].getAttribute("aria-sort");
    const descends = before ? before === "ascending" : Boolean(format);
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", descends ? "descending" : "ascending");
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    this.nodes.sort((a, b) => compare(key(a), key(b)) * (descends ? -1 : 1) || a.id - b.id);
    for (const node of this.nodes) this.body.append(this.rows.get(node));
  }

  /** The row that is shown `step` rows from `node`, going round at the ends. */
  neighbour(node, step) {
    const shown = this.nodes.filter((each) => !this.rows.get(each).hidden);
    const index = shown.indexOf(node);
    return shown.at(index < 0 ? Math.min(step, 0) : (index + step) % shown.length);
  }

  showSelection(node) {
    for (const [each, row] of this.rows) row.classList.toggle("selected", each === node);
    this.rows.get(node)?.firstChild.scrollIntoView({ block: "nearest" });
  }

  showMatches(matches) {
    for (const [node, row] of this.rows) row.hidden = !matches[node.id];
  }
}

function showDetails(node, select) {
  const panel = byId("details");
  panel.hidden = !node;
  if (!node) return;
  const links = (others) =>
    others.map((other) => html("button", { class: "link", click: () => select(other) }, other.name));
  const tensors = (list) =>
    list.map((tensor) => html("div", {}, html("code", {}, formatTensor(tensor)), tensor.name));
  const amount = (value, format) => value > 0 && `${format(value)} (${formatExact(value)})`;
  const { layer } = node;
  const dataFlow = layer
    ? [
        ["Inputs", tensors(layer.inputs)],
        ["Outputs", tensors(layer.outputs)],
      ]
    : [["Tensor", tensors([node.tensor])]];
  panel.replaceChildren(
    html(
      "h2",
      { class: node.tone },
      node.name,
      html("span", {}, node.operation),
      html("button", { "aria-label": "Close", click: () => select(undefined) }, "\u00d7"),
    ),
    facts([...dataFlow, ["Reads", links(node.reads)], ["Read by", links(node.readers)]]),
    facts([
      ["Source layers", layer?.sourceLayers.join(", ")],
      ["Precision", layer?.precision],
      ["Input scales", layer?.inputs.map(formatScale).filter(Boolean).join("; ")],
      ["Output scale", formatScale(layer?.outputs[0])],
      ["Tactic", layer?.tactic],
      ["Multiply-adds", amount(layer?.multiplyAdds, formatCount)],
      ["Weights", amount(layer?.weightBytes, formatBytes)],
      ["Bytes moved", amount(layer?.movedBytes, formatBytes)],
    ]),
  );
}
