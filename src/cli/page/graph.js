// The drawing of the graph, its overview, and moving about in it.

class GraphView {
  static MIN_ZOOM = 0.05;
  static MAX_ZOOM = 2;

  /** `select` is called with a node that the user picks. */
  constructor(nodes, select) {
    this.viewport = byId("viewport");
    this.zoom = 1;
    this.layout = layOut(nodes.map((node) => node.reads.map((source) => source.id)));
    this.draw(nodes, select);
    this.drawOverview(nodes);
    this.listen();
    const precisions = new Set(nodes.filter((node) => node.layer).map((node) => node.tone));
    byId("legend").append(
      ...[...precisions].sort().map((tone) => html("span", { class: `key ${tone}` }, tone)),
    );
    this.setZoom(clamp(this.viewport.clientWidth / this.layout.width, 0.9, 1));
    if (nodes.length > 0) this.centreOn(this.layout.corners[0].x + NODE_WIDTH / 2, 0);
  }

  draw(nodes, select) {
    const { corners, edges, width, height } = this.layout;
    const heaviest = most(nodes, (node) => node.layer?.multiplyAdds ?? 0);
    this.boxes = nodes.map((node) => {
      const { x, y } = corners[node.id];
      const work = percent(node.layer?.multiplyAdds ?? 0, heaviest);
      return html(
        "div",
        {
          class: `node ${node.tone}`,
          style: `left:${x}px;top:${y}px;width:${NODE_WIDTH}px;height:${NODE_HEIGHT}px;--work:${work}`,
          title: `${node.name}\n${node.operation}\n${node.shape}`,
          click: () => select(node),
        },
        html("b", {}, node.operation),
        html(
          "div",
          {},
          html("span", { class: "name" }, html("bdi", {}, node.name)),
          html("code", {}, node.shape),
        ),
      );
    });
    this.lines = edges.map(({ from, to, path }) =>
      svg("path", { d: path, "data-from": from, "data-to": to }),
    );
    const arrow = (id) =>
      svg(
        "marker",
        { id, markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 6, refX: 4, refY: 1 },
        svg("polygon", { points: "0,0 8,0 4,6" }),
      );
    this.wires = svg("svg", { width, height }, arrow("arrow"), arrow("arrow-selected"), this.lines);
    fillElement(byId("drawing"), {}, [this.wires, this.boxes]);
  }

  drawOverview(nodes) {
    const { corners, width, height } = this.layout;
    this.marks = nodes.map((node) =>
      svg("rect", { ...corners[node.id], width: NODE_WIDTH, height: NODE_HEIGHT, class: node.tone }),
    );
    this.window = svg("rect", { class: "window" });
    const map = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
      this.marks,
      this.window,
    );
    // A small graph is not stretched to fill the strip.
    map.style.maxHeight = `${height / 4}px`;
    const follow = (event) => {
      if (event.buttons !== 1) return;
      map.setPointerCapture(event.pointerId);
      const box = map.getBoundingClientRect();
      this.centreOn(
        ((event.clientX - box.left) / box.width) * width,
        ((event.clientY - box.top) / box.height) * height,
      );
    };
    byId("overview").append(fillElement(map, { pointerdown: follow, pointermove: follow }, []));
  }

  listen() {
    const viewport = this.viewport;
    viewport.addEventListener("scroll", () => this.showWindow());
    new ResizeObserver(() => this.showWindow()).observe(viewport);
    viewport.addEventListener("pointermove", (event) => {
      const isDragging = event.pointerType === "mouse" && event.buttons === 1 && event.target !== viewport;
      if (isDragging) viewport.scrollBy(-event.movementX, -event.movementY);
    });
    const zoomByWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.setZoom(this.zoom * Math.exp(-clamp(event.deltaY, -40, 40) / 200));
    };
    viewport.addEventListener("wheel", zoomByWheel, { passive: false });
    byId("zoom-in").onclick = () => this.setZoom(this.zoom * 1.25);
    byId("zoom-out").onclick = () => this.setZoom(this.zoom / 1.25);
    byId("zoom-fit").onclick = () => this.setZoom(Math.min(viewport.clientWidth / this.layout.width, 1));
  }

  /** The part of the layout that is in sight. */
  visibleArea() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.viewport;
    return {
      x: scrollLeft / this.zoom,
      y: scrollTop / this.zoom,
      width: Math.min(clientWidth / this.zoom, this.layout.width),
      height: Math.min(clientHeight / this.zoom, this.layout.height),
    };
  }

  showWindow() {
    fillElement(this.window, this.visibleArea(), []);
  }

  centreOn(x, y) {
    const { clientWidth, clientHeight } = this.viewport;
    this.viewport.scrollTo(x * this.zoom - clientWidth / 2, y * this.zoom - clientHeight / 2);
    this.showWindow();
  }

  setZoom(zoom) {
    const { x, y, width, height } = this.visibleArea();
    this.zoom = clamp(zoom, GraphView.MIN_ZOOM, GraphView.MAX_ZOOM);
    byId("drawing").style.cssText = `width:${this.layout.width}px;transform:scale(${this.zoom})`;
    byId("extent").style.cssText =
      `height:${this.layout.height * this.zoom}px;--width:${this.layout.width * this.zoom}px`;
    this.centreOn(x + width / 2, y + height / 2);
  }

  showSelection(node) {
    this.boxes.forEach((box, id) => box.classList.toggle("selected", id === node?.id));
    this.layout.edges.forEach(({ from, to }, index) => {
      // Lanes are shared, so a marked edge has to be drawn over the others.
      const line = this.lines[index];
      if (line.classList.toggle("selected", from === node?.id || to === node?.id)) this.wires.append(line);
    });
    if (!node) return;
    const { x, y } = this.layout.corners[node.id];
    const area = this.visibleArea();
    const isInSight =
      x >= area.x &&
      x + NODE_WIDTH <= area.x + area.width &&
      y >= area.y &&
      y + NODE_HEIGHT <= area.y + area.height;
    if (!isInSight) this.centreOn(x + NODE_WIDTH / 2, y + NODE_HEIGHT / 2);
  }

  showMatches(matches) {
    for (const elements of [this.boxes, this.marks]) {
      elements.forEach((element, id) => element.classList.toggle("unmatched", !matches[id]));
    }
  }
}
