export * from "../../src/workspace/disk.ts";
