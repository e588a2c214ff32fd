// Under Landlock only a command's first process may read /proc/self, without which process.memoryUsage throws.
// Vitest's workers call it, and would hang.
try {
  process.memoryUsage();
} catch {
  const rss = () => process.resourceUsage().maxRSS * 1024;
  process.memoryUsage = () => {
    const heap = require("node:v8").getHeapStatistics();
    const external = heap.external_memory;
    return { rss: rss(), heapTotal: heap.total_heap_size, heapUsed: heap.used_heap_size, external, arrayBuffers: 0 };
  };
  process.memoryUsage.rss = rss;
}
