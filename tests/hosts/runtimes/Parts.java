// Fills the heap or metaspace, and answers each line with the JVM's own figure.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.util.ArrayList;
import java.util.List;

public class Parts extends ClassLoader {
    static final List<Object> kept = new ArrayList<>();

    static long sum(String prefix, boolean isCommitted) {
        long bytes = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().startsWith(prefix)) {
                bytes += isCommitted ? pool.getUsage().getCommitted() : pool.getUsage().getUsed();
            }
        }
        return bytes;
    }

    public static void main(String[] arguments) throws Exception {
        byte[] code = Parts.class.getResourceAsStream("Parts.class").readAllBytes();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        sum("Code", false);
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            for (int i = 0; line.equals("objects") && i < 1600; i++) {
                kept.add(new byte[65536]);
            }
            for (int i = 0; line.equals("classes") && i < 20000; i++) {
                kept.add(new Parts().defineClass("Parts", code, 0, code.length));
            }
            for (int i = 0; line.equals("slowly") && i < 3000; i++) {
                kept.add(new byte[65536]);
                Thread.sleep(20);
            }
            Runtime runtime = Runtime.getRuntime();
            System.out.println(line.equals("objects")
                ? runtime.totalMemory() - runtime.freeMemory()
                : sum(line.endsWith("code") ? "Code" : "Meta", line.startsWith("committed")));
        }
    }
}
