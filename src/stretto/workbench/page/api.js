// Requests to the studio. A failure is an Error whose message is for the person.

export async function request(url, options) {
  const offline = document.getElementById("offline");
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    offline.hidden = false;
    throw Object.assign(new Error("The studio did not answer. Start it again, and then try once more."), { status: 0 });
  }
  offline.hidden = true;
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({ error: response.statusText }));
    throw Object.assign(new Error(error), { status: response.status });
  }
  if (response.headers.get("Content-Type") !== "audio/wav") return response.json();
  const warnings = JSON.parse(decodeURIComponent(response.headers.get("Stretto-Warnings")));
  return Object.assign(await response.blob(), { warnings });
}

export const post = (url, body = {}) => request(url, { method: "POST", body: JSON.stringify(body) });

export function voiceApi(name) {
  const url = (action, query = {}) => `/api/voices/${encodeURIComponent(name)}/${action}?${new URLSearchParams(query)}`;
  return {
    url,
    get: (action, query) => request(url(action, query)),
    post: (action, body) => post(url(action), body),
    upload: (action, query, body) => request(url(action, query), { method: "POST", body }),
  };
}

export const isRunning = (job) => job.state === "running" || job.state === "stopping";
