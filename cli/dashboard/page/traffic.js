// The path of a request: from an Ingress or another way in, through a Service, to its pods.

import { h } from "./dom.js";
import { byName } from "./model.js";
import * as part from "./parts.js";

const MOST_NAMED_PODS = 6;

export function trafficView({ paths, matches }) {
  const shown = paths.filter(({ service, routes }) =>
    [service, ...routes.map((route) => route.ingress)].some(matches));
  return part.section("Traffic", "the way of a request",
    shown.length === 0 && part.empty("No Services to show."),
    h(".paths", {},
      shown.length > 0 && h(".path.heads", {}, ["From", "", "Service", "", "Pods"].map((text) => h("span", {}, text))),
      shown.map(path)));
}

function path({ service, routes, backends }) {
  const ready = backends.filter((backend) => backend.ready);
  const ways = [
    ...routes.map(({ url, ingress }) => stop("Ingress", part.link(ingress, url))),
    ...(service.waysIn ?? []).map((text) => stop("Outside", text)),
  ];
  const arrow = (flows) => h(flows ? ".arrow.flows" : ".arrow", { "aria-hidden": true });
  return h(".path", { key: `${service.namespace}/${service.name}` },
    h(".stops", {}, ways.length ? ways : h(".stop.faint", {}, "Inside the cluster")),
    arrow(service.uid),
    h(`.stop.${service.level}`, {},
      h("", {}, part.mark(service.level), service.uid ? part.link(service) : h("strong", {}, service.name)),
      h("small", {}, `${service.namespace} · ${service.text}`)),
    arrow(ready.length),
    h(".stops", {}, ends(backends, service)));
}

const stop = (kind, what) => h(".stop", {}, h("", {}, what), h("small", {}, kind));

function ends(backends, service) {
  if (backends.length === 0) {
    return h(".stop.faint", {}, service.level === "bad" ? "No pod gets its requests" : "It has no selector");
  }
  const pods = [...new Set(backends.map((backend) => backend.card).filter(Boolean))].sort(byName);
  const others = backends.filter((backend) => !backend.card).map((backend) => backend.address);
  return [
    pods.length > MOST_NAMED_PODS ? part.tiles(pods, true) : h(".chips", {}, pods.map(part.chip)),
    others.length > 0 && h(".stop.faint", {}, others.join(", ")),
  ];
}
