import type { NextConfig } from "next";

export default { serverExternalPackages: ["@opentelemetry/sdk-node"] } satisfies NextConfig;
