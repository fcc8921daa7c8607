// Where the bytes of an engine's file and of its arena go.

/** A stacked bar, and under it each part with its exact size. */
function partsOf(parts, total) {
  const colour = (index) => `--tone:var(--series-${Math.min(index, 5)})`;
  const largestFirst = parts.filter((part) => part.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const segments = largestFirst.map((part, index) =>
    html("span", { style: `${colour(index)};flex-grow:${part.bytes}`, title: part.name }),
  );
  const rows = largestFirst.map((part, index) =>
    html(
      "tr",
      {},
      html("td", {}, html("span", { class: "key", style: colour(index) }, part.name)),
      [formatBytes(part.bytes), `${formatExact(part.bytes)} B`, percent(part.bytes, total)].map((text) =>
        html("td", { class: "number" }, text),
      ),
    ),
  );
  return [html("div", { class: "stack" }, segments), html("table", { class: "plain" }, rows)];
}

class MemoryView {
  /** The arena map, in the units of its view box. */
  static PLOT = { left: 62, top: 20, width: 730, height: 280 };
  static LARGEST_WEIGHTS = 10;

  constructor({ file, arena }, nodes, select) {
    this.layers = nodes.filter((node) => node.layer);
    this.select = select;
    this.arena = arena;
    this.element = html(
      "div",
      { class: "sheet" },
      html("h2", {}, "Arena", html("span", {}, formatBytes(arena.bytes))),
      arena.buffers.length > 0 ? this.describeArena() : html("p", {}, "No tensor lives in the arena."),
      arena.workspaceBytes > 0
        ? html(
            "p",
            {},
            `Beside the arena, a layer needs up to ${formatBytes(arena.workspaceBytes)} of workspace.`,
          )
        : [],
      html("h2", {}, "File", html("span", {}, formatBytes(file.bytes))),
      partsOf(file.parts, file.bytes),
      file.weights.length > 0 ? [html("h2", {}, "Largest weights"), this.largestWeights(file)] : [],
    );
  }

  describeArena() {
    const { bytes, peakBytes, peakLayer, alignmentBytes, fragmentationBytes } = this.arena;
    const parts = [
      { name: `tensors in use at the peak, in ${this.layers[peakLayer].name}`, bytes: peakBytes },
      { name: "gaps between them", bytes: fragmentationBytes },
      { name: "alignment", bytes: alignmentBytes },
    ];
    return [
      html(
        "p",
        {},
        "Each box is a buffer: as wide as the layers that it lives through, and as high as its bytes.",
      ),
      this.drawArena(),
      partsOf(parts, bytes),
    ].flat();
  }

  x(position) {
    return MemoryView.PLOT.left + (MemoryView.PLOT.width * position) / this.layers.length;
  }

  y(offset) {
    return MemoryView.PLOT.top + MemoryView.PLOT.height * (1 - offset / Math.max(this.arena.bytes, 1));
  }

  drawArena() {
    const { left, top, width, height } = MemoryView.PLOT;
    const peakX = this.x(this.arena.peakLayer + 0.5);
    this.boxes = this.arena.buffers.map((buffer) => this.drawBuffer(buffer));
    this.cursor = svg("rect", { class: "cursor", y: top, height, width: 0 });
    return svg(
      "svg",
      { id: "arena", viewBox: `0 0 ${left + width + 14} ${top + height + 34}` },
      this.drawAxes(),
      this.boxes,
      this.cursor,
      svg("path", { class: "peak", d: `M${peakX} ${top - 4}V${top + height}` }),
      svg("text", { x: peakX, y: top - 8, class: "middle" }, "peak"),
    );
  }

  drawAxes() {
    const { left, top, width, height } = MemoryView.PLOT;
    const marks = [svg("text", { x: left + width / 2, y: top + height + 31, class: "middle" }, "layer")];
    for (let quarter = 0; quarter <= 4; ++quarter) {
      const offset = Math.round((this.arena.bytes * quarter) / 4);
      marks.push(svg("path", { class: "grid", d: `M${left} ${this.y(offset)}h${width}` }));
      marks.push(svg("text", { x: left - 8, y: this.y(offset) + 4, class: "end" }, formatBytes(offset)));
    }
    const decade = 10 ** Math.floor(Math.log10(Math.max(this.layers.length / 12, 1)));
    const step = decade * [1, 2, 5, 10].find((factor) => 12 * factor * decade >= this.layers.length);
    for (let position = 0; position < this.layers.length; position += step) {
      marks.push(
        svg("text", { x: this.x(position + 0.5), y: top + height + 15, class: "middle" }, `${position}`),
      );
    }
    return marks;
  }

  drawBuffer({ tensors, offset, bytes, firstLayer, lastLayer }) {
    const writer = this.layers[firstLayer];
    const tip = [
      tensors.join(", "),
      `${formatBytes(bytes)} at offset ${formatExact(offset)}`,
      `from ${writer.name} to ${this.layers[lastLayer].name}`,
    ];
    return svg(
      "rect",
      {
        class: `buffer ${writer.tone}`,
        x: this.x(firstLayer),
        y: this.y(offset + bytes),
        width: this.x(lastLayer + 1) - this.x(firstLayer),
        height: Math.max(this.y(offset) - this.y(offset + bytes), 0.5),
        click: () => this.select(writer),
      },
      svg("title", {}, tip.join("\n")),
    );
  }

  largestWeights(file) {
    const largest = [...file.weights].sort((a, b) => b.bytes - a.bytes).slice(0, MemoryView.LARGEST_WEIGHTS);
    const rows = largest.map((weight) => {
      const node = this.layers.find(({ name, layer }) =>
        [name, ...layer.sourceLayers].includes(weight.layer),
      );
      const link = node
        ? html("button", { class: "link", click: () => this.select(node) }, node.name)
        : weight.layer;
      return html(
        "tr",
        {},
        html("td", { class: "long", title: weight.name }, link),
        html("td", { class: "mono" }, formatTensor(weight)),
        html("td", { class: "number" }, formatBytes(weight.bytes)),
        html("td", { class: "number" }, percent(weight.bytes, file.bytes)),
      );
    });
    return html("table", { class: "plain" }, rows);
  }

  /** Marks the buffers that are alive while the node runs. */
  showSelection(node) {
    if (!this.cursor) return;
    const position = node?.position ?? -1;
    fillElement(this.cursor, { x: this.x(position), width: position < 0 ? 0 : this.x(1) - this.x(0) }, []);
    this.arena.buffers.forEach(({ firstLayer, lastLayer }, index) => {
      this.boxes[index].classList.toggle("selected", firstLayer <= position && position <= lastLayer);
    });
  }
}
