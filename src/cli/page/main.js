// Turns the description into nodes, and ties the views together.

/** The class that colours a layer. A model has no precisions, so the type of the result stands in. */
function toneOf(layer) {
  const precision = layer.precision || layer.outputs[0]?.type;
  return { fp32: "fp32", float32: "fp32", fp16: "fp16", float16: "fp16", int8: "int8" }[precision] ?? "other";
}

/** For each output, the nodes that write it. */
function sourcesOfOutputs(outputs, inputs, layers) {
  const writers = new Map(inputs.map((node) => [node.name, node]));
  for (const node of layers) {
    for (const name of [...node.tensorNames, ...node.layer.outputs.map((tensor) => tensor.name)])
      writers.set(name, node);
  }
  const sources = new Map(
    outputs.map((output) => [output, writers.has(output.name) ? [writers.get(output.name)] : []]),
  );

  // A concatenation that is written in place names no layer. Its parts are the results that nothing else uses, and
  // where there are several such outputs, a part has the shape of its own but for one axis.
  const joined = outputs.filter((output) => !writers.has(output.name));
  const used = new Set([...sources.values()].flat());
  for (const node of layers.filter((each) => each.readers.length === 0 && !used.has(each))) {
    const part = node.shape.split("x");
    const fits = (whole) =>
      whole.length === part.length &&
      sum(
        whole.map((size, axis) => size !== part[axis]),
        Number,
      ) <= 1;
    const owners = joined.filter((output) => joined.length === 1 || fits(output.shape.split("x")));
    if (owners.length === 1) sources.get(owners[0]).push(node);
  }
  return [...sources.values()];
}

/** The network's inputs, layers and outputs, each after all that it reads. */
function makeNodes(data) {
  const nodes = [];
  const add = (fields, reads) => {
    const node = { ...fields, id: nodes.length, reads: [...new Set(reads)], readers: [], tensorNames: [] };
    for (const source of node.reads) source.readers.push(node);
    nodes.push(node);
    return node;
  };
  const addPort = (role, tensor, reads) =>
    add(
      { name: tensor.name, operation: `${role} ${tensor.type}`, shape: tensor.shape, tone: "port", tensor },
      reads,
    );

  const inputs = data.inputs.map((tensor) => addPort("Input", tensor, []));
  const layers = [];
  data.layers.forEach((layer, position) => {
    const { name, operation, shape, readsInputs, readsLayers } = layer;
    const reads = [
      ...readsInputs.map((index) => inputs[index]),
      ...readsLayers.map((index) => layers[index]),
    ];
    layers.push(add({ name, operation, shape, tone: toneOf(layer), layer, position }, reads));
  });

  for (const { name, sourceNames, layer } of data.tensors)
    layers[layer]?.tensorNames.push(name, ...sourceNames);
  const sources = sourcesOfOutputs(data.outputs, inputs, layers);
  data.outputs.forEach((tensor, index) => addPort("Output", tensor, sources[index]));
  return nodes;
}

function searchText({ name, operation, shape, tensorNames, layer }) {
  const ofLayer = layer ? [layer.precision, layer.tactic, layer.sourceLayers] : [];
  return [name, operation, shape, tensorNames, ofLayer].flat(2).join("\n").toLowerCase();
}

function showTotals(data) {
  const multiplyAdds = sum(data.layers, (layer) => layer.multiplyAdds);
  const inInt8 = sum(data.layers, (layer) => (layer.precision === "int8" ? layer.multiplyAdds : 0));
  const totals = [
    ["Layers", formatExact(data.layers.length)],
    ["Multiply-adds", formatCount(multiplyAdds)],
    ...(inInt8 > 0 ? [["In INT8", percent(inInt8, multiplyAdds)]] : []),
    ["Weights", formatBytes(sum(data.layers, (layer) => layer.weightBytes))],
  ];
  if (data.recipe)
    totals.push(["File", formatBytes(data.file.bytes)], ["Arena", formatBytes(data.arena.bytes)]);
  byId("totals").append(
    ...totals.map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value))),
  );
  byId("subtitle").append(`${data.recipe ? "Engine" : "Model"}, as Tensorkiln ${data.version} reads it`);
}

/** A [name, text] pair for each setting; nested ones are named as "outer.inner". */
function flatten(settings, prefix = "") {
  return Object.entries(settings).flatMap(([key, value]) => {
    const isGroup =
      value?.constructor !== Array && typeof value === "object" && Object.keys(value ?? {}).length > 0;
    if (isGroup) return flatten(value, `${prefix}${key}.`);
    return [[prefix + key, typeof value === "string" && value ? value : JSON.stringify(value)]];
  });
}

function summarySheet(data, nodes, select) {
  const ports = nodes
    .filter((node) => node.tensor)
    .map((node) =>
      html(
        "tr",
        {},
        html(
          "td",
          { class: "long" },
          html("button", { class: "link", click: () => select(node) }, node.name),
        ),
        html("td", {}, node.operation),
        html("td", { class: "mono" }, node.shape),
      ),
    );
  return html(
    "div",
    { class: "sheet" },
    html("h2", {}, "Inputs and outputs"),
    html("table", { class: "plain" }, ports),
    data.recipe ? [html("h2", {}, "Recipe"), facts(flatten(data.recipe))] : [],
  );
}

/** Shows one of the [title, element] pairs at a time. Returns a function that opens one by its position. */
function makeTabs(pages) {
  const panels = pages.map(([, element]) => html("div", { role: "tabpanel" }, element));
  const tabs = pages.map(([title], index) =>
    html("button", { role: "tab", click: () => open(index) }, title),
  );
  function open(chosen) {
    panels.forEach((panel, index) => (panel.hidden = index !== chosen));
    tabs.forEach((tab, index) => tab.setAttribute("aria-selected", index === chosen));
  }
  byId("tabs").append(...tabs);
  byId("panels").append(...panels);
  open(0);
  return open;
}

function main() {
  const data = JSON.parse(byId("data").textContent);
  const nodes = makeNodes(data);
  showTotals(data);
  const table = new LayerTable(nodes, select);
  const memory = data.recipe && new MemoryView(data, nodes, select);
  const openTab = makeTabs([
    ["Layers", table.element],
    ...(memory ? [["Memory", memory.element]] : []),
    [data.recipe ? "Recipe" : "Inputs and outputs", summarySheet(data, nodes, select)],
  ]);
  const graph = new GraphView(nodes, select);

  let selected;
  function select(node) {
    selected = node;
    showDetails(node, select);
    for (const view of [graph, table, memory]) view?.showSelection(node);
  }

  const search = byId("search");
  const texts = nodes.map(searchText);
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(" ").filter(Boolean);
    const matches = texts.map((text) => words.every((word) => text.includes(word)));
    const count = nodes.filter((node) => node.layer && matches[node.id]).length;
    byId("matches").textContent = words.length > 0 ? `${count} of ${data.layers.length}` : "";
    for (const view of [graph, table]) view.showMatches(matches);
    openTab(0);
  });

  document.addEventListener("keydown", (event) => {
    const isSearching = event.target === search;
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: isSearching ? 1 : 0 }[event.key];
    if (step && (selected || isSearching)) select(table.neighbour(selected, step));
    else if (event.key === "/" && !isSearching) search.focus();
    else if (event.key === "Escape" && !isSearching) select(undefined);
    else return;
    event.preventDefault();
  });
}

main();
