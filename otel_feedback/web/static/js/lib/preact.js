// The one place that names the view libraries.
import htm from "../../vendor/htm/htm.js";
import { h } from "../../vendor/preact/preact.js";

export { createContext, render } from "../../vendor/preact/preact.js";
export * from "../../vendor/preact/hooks.js";
export const html = htm.bind(h);
