// Where the data comes from: the server, or the blocks of a shared file. It stays text until it is drawn,
// so that a comparison tells whether anything has changed.

const index = JSON.parse(byId("index").textContent);

class Missing extends Error {}

async function ask(path, options) {
  const { start } = index;
  const headers = { "Memagent-Token": await signed(start) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Start `memagent view` again.");
  });
  const text = await response.text();
  index.start = response.headers.get("Memagent-Start") ?? start;
  if (response.status === 403 && index.start !== start) return ask(path, options); // the server was restarted
  if (!response.ok) throw new (response.status === 404 ? Missing : Error)(text);
  return text;
}

const read = (path, fields) => ask(`${path}?${encoded(fields)}`);
const readRuns = (fields) => (index.served ? read("runs", fields) : JSON.stringify(index));

/** The run with this id or, failing that, the newest with this name. */
async function readRun(id) {
  if (index.served) return read("run", { id });
  const listed = index.runs.find((run) => run.run === id) ?? index.runs.find((run) => run.name === id);
  if (!listed) throw new Missing(id ? `Run ${id} is not in this file.` : "There are no runs yet.");
  return byId(`run-${index.runs.indexOf(listed)}`).textContent;
}

const change = (path, fields) => ask(path, { method: "POST", body: JSON.stringify(fields) });

// Another user's program may take the port once the server stops. So the token is never sent, and is stored as a
// key that can sign but that no script can read. A request carries its signature of the id of the server's start.

let tokenKey = null; // a promise, if this tab was opened with the token
const bytes = (text) => new TextEncoder().encode(text);

function keepToken(token) {
  tokenKey = crypto.subtle.importKey("raw", bytes(token), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  tokenKey = tokenKey.then((key) => inKeyStore((keys) => keys.put(key, "token")).then(() => key));
}

async function signed(start) {
  const key = await (tokenKey ?? inKeyStore((keys) => keys.get("token")));
  const signature = key ? await crypto.subtle.sign("HMAC", key, bytes(start)) : [];
  return Array.from(new Uint8Array(signature), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** The result of one request to the browser's IndexedDB, or null if the browser refuses. */
function inKeyStore(makeRequest) {
  return new Promise((resolve, reject) => {
    const opening = Object.assign(indexedDB.open("memagent"), { onerror: reject });
    opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("keys", "readwrite");
      const request = makeRequest(transaction.objectStore("keys"));
      Object.assign(transaction, { oncomplete: () => resolve(request.result), onabort: reject });
      opening.result.close();
    };
  }).catch(() => null);
}

/** What outlasts a reload: the theme. A browser may refuse, and then it lasts until one. */
const kept = (() => {
  try {
    return localStorage ?? {};
  } catch {
    return {};
  }
})();
