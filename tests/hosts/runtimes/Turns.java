import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/** As turns.py. It builds and compresses replies, each of which takes 300 KiB from malloc. */
public class Turns {
    static int reply(int depth, int id) throws Exception {
        if (depth > 0) {
            return reply(depth - 1, id);
        }
        StringBuilder text = new StringBuilder();
        for (int i = 0; i < 500; i++) {
            text.append("{\"id\":").append(id * 7919 + i * i).append(",\"name\":\"customer ").append(i).append("\"},");
        }
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (GZIPOutputStream out = new GZIPOutputStream(packed)) {
            out.write(text.toString().getBytes());
        }
        try (GZIPInputStream in = new GZIPInputStream(new ByteArrayInputStream(packed.toByteArray()))) {
            return in.readAllBytes().length;
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        System.out.println("ready");
        while (input.readLine() != null) {
            long start = clock.getCurrentThreadCpuTime();
            for (int id = 0; id < 20; id++) {
                reply(30, id);
            }
            System.out.println((clock.getCurrentThreadCpuTime() - start) / 1e9);
        }
    }
}
