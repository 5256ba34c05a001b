// The browser's side of the buttons in files.py.

// Jupyter's server closes the connection on a message of over 10 MB, so files go in pieces.
const PIECE_BYTES = 4 * 1024 * 1024;

function renderUpload(model, el) {
  const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  const button = Object.assign(document.createElement("button"), {
    className: "jupyter-button",
    textContent: model.get("label"),
    onclick: () => input.click(),
  });
  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    const { name, size } = file;
    button.disabled = true;
    try {
      if (size > model.get("most_bytes")) return model.send({ name, size });
      for (let start = 0; start === 0 || start < size; start += PIECE_BYTES) {
        const piece = await file.slice(start, start + PIECE_BYTES).arrayBuffer();
        model.send({ name, size, start }, undefined, [piece]);
      }
    } finally {
      // An input reports only a change, so it must forget the file to take it again.
      input.value = "";
      button.disabled = false;
    }
  };
  el.append(button, input);
}

function renderDownload(model, el) {
  // A widget may be on screen twice, and only the view that asked should save.
  let asked = false;
  const link = Object.assign(document.createElement("a"), {
    href: "#",
    textContent: model.get("label"),
    onclick: (event) => {
      event.preventDefault();
      event.stopPropagation();
      asked = true;
      model.send({});
    },
  });
  model.on("msg:custom", (_, [content]) => {
    if (!asked) return;
    asked = false;
    const href = URL.createObjectURL(new Blob([content]));
    Object.assign(document.createElement("a"), { href, download: model.get("label") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  el.append(link);
}

export default {
  render: ({ model, el }) => (model.get("most_bytes") ? renderUpload : renderDownload)(model, el),
};
