import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntUnaryOperator;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/**
 * Loads, compiles and unloads classes, collects garbage, and checks its own results. It answers each
 * line with how many rounds it has done and classes it has unloaded, and ends at a wrong result.
 */
public class Busy {
    static final AtomicInteger rounds = new AtomicInteger();

    /** A copy is called "Busy$MadeN", and its method "madeN", for a number N of five digits. */
    public static class Made00000 implements IntUnaryOperator {
        static int made00000(int size) {
            return ByteBuffer.allocateDirect(size).capacity();
        }

        public int applyAsInt(int size) {
            return made00000(size);
        }
    }

    static class Loader extends ClassLoader {
        IntUnaryOperator copy(int number) throws Exception {
            byte[] bytes = Busy.class.getResourceAsStream("Busy$Made00000.class").readAllBytes();
            String digits = String.format("%05d", number % 100000);
            bytes = new String(bytes, StandardCharsets.ISO_8859_1).replace("00000", digits)
                        .getBytes(StandardCharsets.ISO_8859_1);
            return (IntUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void check(boolean condition) {
        if (!condition) {
            Runtime.getRuntime().halt(3);
        }
    }

    static void compress() {
        byte[] data = "some text ".repeat(500).getBytes();
        byte[] packed = new byte[data.length];
        byte[] unpacked = new byte[data.length];
        Deflater deflater = new Deflater();
        Inflater inflater = new Inflater();
        deflater.setInput(data);
        deflater.finish();
        inflater.setInput(packed, 0, deflater.deflate(packed));
        try {
            inflater.inflate(unpacked);
        } catch (java.util.zip.DataFormatException failure) {
            check(false);
        }
        check(Arrays.equals(data, unpacked));
    }

    static Thread start(Runnable task, boolean isVirtual) throws Exception {
        if (isVirtual && Runtime.version().feature() >= 21) {
            return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        }
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void work() {
        try {
            for (;;) {
                int round = rounds.incrementAndGet();
                Thread helper = start(() -> { compress(); Thread.yield(); compress(); }, round % 2 == 0);
                IntUnaryOperator made = new Loader().copy(round);
                for (int i = 0; i < 1500; i++) {
                    int size = i % 100 == 0 ? 100000 : 16;
                    check(made.applyAsInt(size) == size);
                }
                helper.join();
                if (round % 8 == 0) {
                    System.gc();
                }
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            check(false);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 3; i++) {
            start(Busy::work, false);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        while (input.readLine() != null) {
            System.out.println(rounds + " " + ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
        }
    }
}
