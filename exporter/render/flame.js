// Zooms and searches the graph that html_flame.c drew. Names are only ever read and set as text.
"use strict";
{
  const section = document.getElementById("flame");
  const [form, input, matched, pointed, graph] = ["form", "input", "output", ".pointed", ".graph"]
    .map((selector) => section.querySelector(selector));
  const HINT = "Click a box to zoom in, and one above it to zoom out.";

  const frames = [];
  for (const element of graph.children) {
    const [left, width, top] = ["x", "width", "y"].map((key) => parseFloat(element.getAttribute(key)));
    const [title, name] = ["title", "text"].map((tag) => element.querySelector(tag).textContent);
    const caller = frames.findLast((frame) => frame.top < top);
    frames.push({ element, left, width, top, title, name, line: [element, ...(caller?.line ?? [])] });
  }

  const zoom = (focus) => {
    for (const frame of frames) {
      const isInside = frame.line.includes(focus.element);
      const isCaller = !isInside && focus.line.includes(frame.element);
      const scale = 100 / Math.max(focus.width, 1e-4);
      frame.element.classList.toggle("caller", isCaller);
      frame.element.classList.toggle("aside", !isInside && !isCaller);
      frame.element.setAttribute("x", `${isInside ? (frame.left - focus.left) * scale : 0}%`);
      frame.element.setAttribute("width", `${isInside ? frame.width * scale : 100}%`);
    }
  };

  const search = (text) => {
    const wanted = text.trim().toLowerCase();
    let percent = 0;
    for (const frame of frames) {
      const matches = wanted !== "" && frame !== frames[0] && frame.name.toLowerCase().includes(wanted);
      frame.element.classList.toggle("match", matches);
      // A match inside another is the same time.
      if (matches && !frame.line.slice(1).some((caller) => caller.classList.contains("match")))
        percent += frame.width;
    }
    const seconds = (graph.dataset.seconds * percent) / 100;
    const amount = seconds.toLocaleString("en", { maximumSignificantDigits: 3 });
    graph.classList.toggle("searched", wanted !== "");
    matched.textContent = !wanted ? "" : percent ? `${amount} s, ${percent.toFixed(1)}%` : "No match";
  };

  for (const frame of frames) {
    const point = () => (pointed.textContent = frame.title.replace("\n", " · "));
    frame.element.tabIndex = 0;
    frame.element.addEventListener("pointerenter", point);
    frame.element.addEventListener("focus", point);
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("keydown", (event) => event.key === "Enter" && zoom(frame));
  }
  input.addEventListener("input", () => search(input.value));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    zoom(frames[0]);
    search("");
    pointed.textContent = HINT;
  });
  section.addEventListener("keydown", (event) => event.key === "Escape" && form.reset());
  form.reset();
  form.hidden = pointed.hidden = false;
}
